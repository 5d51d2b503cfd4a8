//! LDS in a kernel that calls function units, which the planner lays out before any code is optimised.

use kiln_ir::{Class, GlobalId, Module, Piece, Printed, Sink, Source, tokens};
use kiln_plan::{LdsVariable, Unit};
use kiln_reason::Reason;

use super::is_probe;

const REST: &str = "@__callees_lds";

/// What is left of a unit's use of LDS once it is optimised.
pub struct Survivors {
    /// The numbers of the variables that it may read. The stock link drops one that nothing does.
    pub read: Vec<u32>,
    pub calls_indirectly: bool,
}

impl Survivors {
    pub fn find(unit: &str, optimised: &[u8], variables: &[LdsVariable]) -> Result<Self, Reason> {
        let module = Module::index(unit, optimised)?;
        let functions = || module.globals.iter().filter_map(|global| global.function());
        let is_read = |variable: &&LdsVariable| {
            let Some(at) = module.globals.iter().position(|global| *global.name == variable.name) else {
                return false;
            };
            let mut sinks = functions()
                .flat_map(|function| module.flow(function).sinks(Source::Global(GlobalId(at as u32))));
            variable.size == 0 || sinks.any(|sink| !matches!(sink, Sink::Write(_)))
        };
        Ok(Self {
            read: variables.iter().filter(is_read).map(|variable| variable.number).collect(),
            calls_indirectly: functions().any(|function| function.calls_indirectly),
        })
    }
}

/// The back end moves a kernel's arrays to LDS as far as that costs no occupancy, and counts only the
/// variables that the kernel's own code names. This has it name one more, as large as all the others.
pub struct CalleesLds {
    total: u64,
    is_dynamic: bool,
    sizes: Vec<(String, u64)>,
}

impl CalleesLds {
    pub fn of(kernel: &Unit, variables: &[LdsVariable]) -> Option<Self> {
        let sizes = variables.iter().map(|variable| (variable.name.clone(), variable.size)).collect();
        Some(Self { total: kernel.lds_size?, is_dynamic: kernel.dynamic_lds_address.is_some(), sizes })
    }

    pub fn describe(&self) -> String {
        format!("{} {} {:?}", self.total, self.is_dynamic, self.sizes)
    }

    pub fn show(&self, optimised: &str) -> String {
        let (printed, mut text) = (Printed::read(optimised), String::with_capacity(optimised.len()));
        let mut rest = 0;
        for piece in &printed.pieces {
            match piece {
                Piece::Function(kernel)
                    if kernel.header.contains("amdgpu_kernel ")
                        && kernel.body.is_some()
                        && !is_probe(kernel) =>
                {
                    let lines = || kernel.lines().filter(|line| line.contains('@'));
                    let is_named = |name: &str| {
                        lines()
                            .flat_map(tokens)
                            .any(|token| token.class == Class::Global && token.name() == name)
                    };
                    let named: u64 =
                        self.sizes.iter().filter(|(name, _)| is_named(name)).map(|(_, size)| size).sum();
                    // An array of no size stands for dynamic LDS, beside which nothing is moved.
                    rest = if self.is_dynamic { 0 } else { self.total.saturating_sub(named) };
                    let mut is_shown = rest == 0 && !self.is_dynamic;
                    for line in kernel.text.split_inclusive('\n') {
                        if line.starts_with("  ") && !std::mem::replace(&mut is_shown, true) {
                            text += &format!(
                                "  call void @llvm.donothing() [ \"ExplicitUse\"(ptr addrspace(3) {REST}) ]\n"
                            );
                        }
                        text += line;
                    }
                }
                Piece::Function(function) => text += function.text,
                Piece::Other(other) => text += other,
            }
        }
        text += &format!(
            "{REST} = external addrspace(3) global [{rest} x i8], !absolute_symbol !{{i32 0, i32 1}}\n"
        );
        text.extend(
            printed.function("@llvm.donothing").is_none().then_some("declare void @llvm.donothing()\n"),
        );
        text
    }
}
