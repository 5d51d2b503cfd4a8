//! Variables whose initialisers were lifted out of the bitcode before it was printed.

use kiln_digest::Digest;

use crate::template::Builder;
use crate::{Kind, Module, Table};

impl Module {
    /// `find` gives the digest and the size of the table that a string stands in for. Such a variable's type becomes
    /// that many bytes. Returns the number of them.
    pub fn mark_tables(&mut self, source: Digest, find: impl Fn(&str) -> Option<(Digest, usize)>) -> usize {
        let mut marked = 0;
        for global in &mut self.globals {
            let Kind::Variable(variable) = &mut global.kind else { continue };
            let text = variable.initializer.as_ref().map_or("", |initializer| initializer.text());
            let string = text.strip_prefix("c\"").and_then(|rest| rest.strip_suffix('"'));
            let Some((digest, size)) = string.and_then(&find) else { continue };
            let mut bytes = Builder::default();
            bytes.text(&format!("[{size} x i8]"));
            let stand_in_type = std::mem::replace(&mut variable.value_type, bytes.finish());
            variable.table = Some(Box::new(Table { digest, source, stand_in_type }));
            marked += 1;
        }
        marked
    }
}
