//! What `kiln inspect FILE` says, as JSON and as text.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use kiln_codeobject::{Argument, Kernel, SymbolKind, Vendor};
use kiln_names::Names;
use serde::Serialize;

use crate::text::{Table, count, demangle, occupancy, or_dash, printable};
use crate::{DeviceCode, Screen};

#[derive(Serialize)]
pub(crate) struct Listing<'a> {
    pub targets: Vec<TargetListing<'a>>,
}

#[derive(Serialize)]
pub(crate) struct TargetListing<'a> {
    target: &'a str,
    vendor: Vendor,
    version: u32,
    bytes: usize,
    kernels: Vec<KernelListing<'a>>,
    variables: Vec<Variable<'a>>,
    printf_formats: BTreeSet<&'a str>,
}

#[derive(Serialize)]
struct KernelListing<'a> {
    #[serde(flatten)]
    kernel: &'a Kernel,
    demangled: String,
    occupancy: Option<u32>,
    can_launch: Option<bool>,
    code_bytes: usize,
    calls: BTreeSet<&'a str>,
    over_limits: Vec<String>,
    #[serde(skip)]
    strings_for_printf: Vec<&'a str>,
}

#[derive(Serialize)]
struct Variable<'a> {
    name: &'a str,
    size: u64,
}

impl<'a> TargetListing<'a> {
    pub(crate) fn new(code: &'a DeviceCode) -> Self {
        let kernels: Vec<_> =
            code.object.kernels.iter().map(|kernel| KernelListing::new(code, kernel)).collect();
        let declared = code.object.printf_formats.iter().map(|format| format.text.as_str());
        let passed = kernels.iter().flat_map(|kernel| kernel.strings_for_printf.iter().copied());
        let variables = code
            .exports()
            .filter(|symbol| symbol.kind != SymbolKind::Function)
            .map(|symbol| Variable { name: &symbol.name, size: symbol.size });
        Self {
            target: &code.object.target,
            vendor: code.object.vendor,
            version: code.object.version,
            bytes: code.bytes.len(),
            variables: variables.filter(|variable| !is_bookkeeping(variable.name)).collect(),
            printf_formats: declared.chain(passed).collect(),
            kernels,
        }
    }
}

fn is_bookkeeping(variable: &str) -> bool {
    variable.ends_with(".kd") || kiln_names::marks_compile(variable)
}

impl<'a> KernelListing<'a> {
    fn new(code: &'a DeviceCode, kernel: &'a Kernel) -> Self {
        let (image, entry) = (&code.image, code.entry(kernel));
        let reached = entry.map(|entry| image.reach(entry)).unwrap_or_default();
        let functions = reached.iter().filter_map(|address| image.functions.get(address));
        let mut calls: BTreeSet<_> = functions
            .flat_map(|function| function.imports.iter().chain([&function.name]))
            .map(String::as_str)
            .collect();
        calls.remove(kernel.name.as_str());
        // Hostcall printf and vprintf declare no formats: the kernel passes them like any string.
        let prints = calls.contains("vprintf")
            || kernel.hidden_arguments.iter().any(|argument| argument.kind == "hidden_hostcall_buffer");
        let unnamed = |address: &&u64| {
            !image.functions.contains_key(address)
                && image.symbol_at(**address).is_none_or(|symbol| !symbol.exported)
        };
        let strings =
            reached.iter().filter(|_| prints).filter(unnamed).filter_map(|&address| image.text_at(address));
        let occupancy = code.object.occupancy(kernel);
        Self {
            kernel,
            demangled: demangle(&kernel.name),
            occupancy,
            can_launch: occupancy.map(|waves| waves > 0),
            code_bytes: code.function(kernel).map_or(0, |function| function.code.len()),
            calls,
            over_limits: code.object.excesses(kernel).iter().map(ToString::to_string).collect(),
            strings_for_printf: strings.filter(|text| text.contains(['%', '\n'])).collect(),
        }
    }
}

impl Listing<'_> {
    pub(crate) fn text(&self, screen: Screen) -> impl fmt::Display {
        let text = |target: &TargetListing| {
            let mut text = String::new();
            target.write(&mut text, screen).map(|()| text).unwrap_or_default()
        };
        self.targets.iter().map(text).collect::<Vec<_>>().join("\n")
    }
}

impl TargetListing<'_> {
    fn write(&self, f: &mut String, screen: Screen) -> fmt::Result {
        let functions = self
            .kernels
            .iter()
            .flat_map(|listing| listing.calls.iter().copied().chain([&*listing.kernel.name]));
        let names = screen.names(functions.chain(self.variables.iter().map(|variable| variable.name)));
        let (format, memory) = match self.vendor {
            Vendor::Amd => (format!("code object version {}", self.version), "LDS"),
            Vendor::Nvidia => ("cubin".into(), "shared"),
        };
        let kernels = count(self.kernels.len(), "kernel");
        writeln!(f, "{}: {kernels}, {format}, {} bytes\n", printable(self.target), self.bytes)?;
        let mut table = Table::new(
            screen,
            2,
            &["group", "registers", "spills", memory, "scratch", "occupancy", "code", "kernel"],
        );
        for listing in &self.kernels {
            let (kernel, resources) = (listing.kernel, &listing.kernel.resources);
            table.row([
                kernel
                    .required_work_group_size
                    .map_or(kernel.max_work_group_size.to_string(), |[x, y, z]| format!("{x}x{y}x{z}")),
                registers(resources),
                or_dash(resources.spills()),
                resources.lds_bytes.to_string(),
                scratch(resources),
                occupancy(listing.occupancy),
                listing.code_bytes.to_string(),
                names.of(&kernel.name),
            ]);
        }
        write!(f, "{table}")?;
        for kernel in &self.kernels {
            writeln!(f)?;
            kernel.write(f, screen, &names)?;
        }
        let mut variables = Table::new(screen, 2, &["size", "variable"]);
        for variable in &self.variables {
            variables.row([variable.size.to_string(), names.of(variable.name)]);
        }
        if !self.variables.is_empty() {
            write!(f, "\n{variables}")?;
        }
        for (index, format) in self.printf_formats.iter().enumerate() {
            writeln!(f, "{}  printf \"{}\"", if index == 0 { "\n" } else { "" }, printable(format))?;
        }
        Ok(())
    }
}

impl KernelListing<'_> {
    fn write(&self, f: &mut String, screen: Screen, names: &Names) -> fmt::Result {
        writeln!(f, "  {}", names.of(&self.kernel.name))?;
        let mut table = Table::new(screen, 4, &["offset", "size", "argument"]);
        for argument in &self.kernel.arguments {
            table.row([argument.offset.to_string(), argument.size.to_string(), describe(argument)]);
        }
        write!(f, "{table}")?;
        for callee in &self.calls {
            writeln!(f, "    calls {}", names.of(callee))?;
        }
        self.over_limits.iter().try_for_each(|excess| writeln!(f, "    over a limit: {excess}"))
    }
}

fn describe(argument: &Argument) -> String {
    let Argument { kind, address_space, access, type_name, name, .. } = argument;
    let declaration: Vec<_> =
        [address_space, access, type_name, name].into_iter().flatten().cloned().collect();
    printable(&if declaration.is_empty() {
        kind.clone()
    } else {
        format!("{kind}: {}", declaration.join(" "))
    })
}

/// `40v 8a 24s` on AMD; a plain number on NVIDIA, which has no scalar registers.
pub(crate) fn registers(resources: &kiln_codeobject::Resources) -> String {
    match (resources.vector_registers, resources.agprs, resources.sgprs) {
        (vector, 0, 0) => vector.to_string(),
        (vector, 0, sgprs) => format!("{vector}v {sgprs}s"),
        (vector, agprs, sgprs) => format!("{vector}v {agprs}a {sgprs}s"),
    }
}

/// A `+` marks a dynamic stack.
pub(crate) fn scratch(resources: &kiln_codeobject::Resources) -> String {
    format!("{}{}", resources.scratch_bytes, if resources.dynamic_stack { "+" } else { "" })
}
