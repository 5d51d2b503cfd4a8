//! What a comparison has to say. Its symbols stay symbols until a report spells them.

use crate::text::printable;

/// A sentence with at most one symbol in it.
#[derive(Clone, Debug)]
pub(crate) struct Remark {
    opening: String,
    /// The symbol, and the rest of the sentence.
    about: Option<(String, String)>,
}

#[derive(Debug)]
pub(crate) struct Finding {
    pub target: String,
    pub kernel: Option<String>,
    pub remark: Remark,
}

impl Remark {
    pub fn about(opening: impl Into<String>, symbol: &str, rest: impl Into<String>) -> Self {
        Self { opening: opening.into(), about: Some((symbol.into(), rest.into())) }
    }
}

impl From<String> for Remark {
    fn from(opening: String) -> Self {
        Self { opening, about: None }
    }
}

impl Finding {
    pub fn symbols(&self) -> impl Iterator<Item = &str> {
        self.kernel.iter().chain(self.remark.about.iter().map(|(symbol, _)| symbol)).map(String::as_str)
    }

    pub fn text(&self, spell: impl Fn(&str) -> String) -> String {
        let kernel = self.kernel.as_ref().map(|kernel| format!("`{}`: ", spell(kernel)));
        let about = self.remark.about.as_ref().map(|(symbol, rest)| format!("`{}`{rest}", spell(symbol)));
        let (kernel, about) = (kernel.unwrap_or_default(), about.unwrap_or_default());
        printable(&format!("{}: {kernel}{}{about}", self.target, self.remark.opening))
    }
}
