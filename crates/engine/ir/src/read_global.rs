//! Reads the line that declares or defines a function, a variable or an alias.

use crate::assembly;
use crate::body::BodyReader;
use crate::error::IndexError;
use crate::known::{ATTACHMENTS, TRAILERS, describes_operand, is_listed};
use crate::lex::{Class, split_brackets, split_list, split_type, tokens, unescape};
use crate::template::Scope;
use crate::{Function, Global, Kind, Linkage, Signature, Structor, UnnamedAddress, Variable, Visibility};

/// What ThinLTO's summaries and sample profiles know a global by. That of a local one is a hash of its
/// source's path, so it must stay out of keys. LLVM makes one where there is none.
const GUID: &str = "!guid";

/// The keywords that open a global.
struct Prefix<'a> {
    linkage: Option<Linkage>,
    binds_locally: bool,
    visibility: Visibility,
    unnamed_address: UnnamedAddress,
    address_space: u32,
    externally_initialized: bool,
    /// The kinds, each with its `!`.
    attachments: Vec<&'a str>,
}

impl<'a> Prefix<'a> {
    fn read(mut text: &'a str) -> (Self, &'a str) {
        let mut prefix = Self {
            linkage: None,
            binds_locally: false,
            visibility: Visibility::Default,
            unnamed_address: UnnamedAddress::No,
            address_space: 0,
            externally_initialized: false,
            attachments: Vec::new(),
        };
        while let Some((word, rest)) = text.split_once(' ') {
            let address_space = || word.strip_prefix("addrspace(")?.strip_suffix(')')?.parse().ok();
            match word {
                "dso_local" => prefix.binds_locally = true,
                "dso_preemptable" => {}
                "hidden" => prefix.visibility = Visibility::Hidden,
                "protected" => prefix.visibility = Visibility::Protected,
                "unnamed_addr" => prefix.unnamed_address = UnnamedAddress::Everywhere,
                "local_unnamed_addr" => prefix.unnamed_address = UnnamedAddress::InModule,
                "externally_initialized" => prefix.externally_initialized = true,
                // The attachments of a declaration.
                _ if word.starts_with('!') => prefix
                    .attachments
                    .extend(tokens(word).filter(|token| token.class == Class::Word).map(|kind| kind.text)),
                _ => {
                    match (Linkage::KEYWORDS.iter().find(|(_, keyword)| *keyword == word), address_space()) {
                        (Some((linkage, _)), _) => prefix.linkage = Some(*linkage),
                        (None, Some(space)) => prefix.address_space = space,
                        (None, None) => break,
                    }
                }
            }
            text = rest;
        }
        (prefix, text)
    }

    fn into_global(self, name: &str, comdat: Option<&str>, kind: Kind) -> Global {
        let kinds = self.attachments.iter().filter(|kind| **kind != GUID).map(|kind| &kind[1..]);
        Global {
            name: name.into(),
            linkage: self.linkage.unwrap_or(Linkage::External),
            binds_locally: self.binds_locally,
            visibility: self.visibility,
            unnamed_address: self.unnamed_address,
            comdat: comdat.map(Into::into),
            unlisted_attachments: kinds
                .filter(|kind| !is_listed(ATTACHMENTS, kind))
                .map(Into::into)
                .collect(),
            list_space: None,
            kind,
        }
    }

    fn into_list(self, name: &str, value_type: &str, kind: Kind) -> Global {
        let is_usual = value_type.ends_with(" x ptr]") || value_type.ends_with(" x { i32, ptr, ptr }]");
        Global { list_space: is_usual.then_some(self.address_space), ..self.into_global(name, None, kind) }
    }
}

/// Cuts `comdat` or `comdat($name)` out of `text`. No unit has comdats: symbols are resolved first.
fn take_comdat<'a>(text: &'a str, own_name: &'a str) -> (Option<&'a str>, String) {
    let Some(keyword) = tokens(text).find(|token| token.text == "comdat") else { return (None, text.into()) };
    let after = &text[keyword.end()..];
    let (name, after) = match split_brackets(after).filter(|_| after.starts_with('(')) {
        Some((name, after)) => (name.trim_start_matches('$').trim_matches('"'), after),
        None => (own_name, after),
    };
    (Some(name), format!("{}{after}", text[..keyword.start].trim_end_matches([' ', ','])))
}

/// Cuts `!guid !N` out of what follows a function's attributes.
fn without_guid(trailer: &str) -> String {
    let mut words = tokens(trailer).skip_while(|token| token.text != GUID);
    match (words.next(), words.next()) {
        (Some(kind), Some(node)) => format!("{}{}", trailer[..kind.start].trim_end(), &trailer[node.end()..]),
        _ => trailer.into(),
    }
}

/// Refuses what the planner can't place, such as `prefix` data, a `partition` or a `gc`.
fn check_trailer(name: &str, trailer: &str) -> Result<(), IndexError> {
    let mut words = tokens(trailer).filter(|token| token.class == Class::Word && token.depth == 0);
    let is_known = |word: &str| word.starts_with('!') || TRAILERS.contains(&word) || describes_operand(word);
    words
        .find(|word| !is_known(word.text))
        .map_or(Ok(()), |word| Err(IndexError::unknown_keyword(name, word.text)))
}

/// `header` is the line less its `define` or `declare`; `lines` is the body, if there is one.
pub fn read_function(header: &str, lines: Option<&str>, scope: &Scope<'_>) -> Result<Global, IndexError> {
    let malformed = || IndexError::malformed("a function", header);
    let (mut prefix, text) = Prefix::read(header);
    let signature = Signature::parse(text).ok_or_else(malformed)?;
    let in_declaration = |word: &&str| {
        word.ends_with("unnamed_addr") || word.starts_with("addrspace(") || word.starts_with('#')
    };
    let declared: usize =
        signature.rest.split(' ').skip(1).take_while(in_declaration).map(|word| word.len() + 1).sum();
    let (qualifiers, after) = signature.rest.split_at_checked(declared).ok_or_else(malformed)?;
    prefix.unnamed_address = Prefix::read(&format!("{} ", qualifiers.trim_start())).0.unnamed_address;
    let (comdat, after) = take_comdat(after, signature.name);
    let after = without_guid(&after);
    check_trailer(signature.name, &after)?;

    let mut reader = BodyReader::new(scope, &signature.parameters);
    reader.text(signature.result)?;
    let result = reader.finish();
    reader.text(&text[signature.parameters_at..text.len() - signature.rest.len() + declared])?;
    let parameters = reader.finish();
    let body = match lines {
        Some(lines) => {
            reader.line(&after)?;
            lines.lines().filter(|line| !line.is_empty()).try_for_each(|line| reader.line(line))?;
            Some(reader.finish())
        }
        None => None,
    };
    let attributes = tokens(qualifiers).find(|token| token.class == Class::Attributes);
    prefix.attachments.append(&mut reader.attachments);
    let function = Function {
        has_noalias_parameter: tokens(parameters.text()).any(|token| token.text == "noalias"),
        result,
        parameters,
        body,
        attributes: attributes.map(|token| scope.node(token.text)).transpose()?,
        is_kernel: signature.result.split(' ').next().is_some_and(|word| word.ends_with("_kernel")),
        takes_only_values: signature
            .parameters
            .iter()
            .all(|p| !p.value_type.contains("ptr") && p.value_type != "..."),
        instructions: reader.instructions,
        calls_indirectly: reader.calls_indirectly,
        calls: reader.calls,
        assembly: reader.assembly.into_iter().map(|text| assembly::read(&unescape(text))).collect(),
        flow: Default::default(),
    };
    Ok(prefix.into_global(signature.name, comdat, Kind::Function(Box::new(function))))
}

/// `text` is what follows `@name = `.
pub fn read_data(name: &str, text: &str, scope: &Scope<'_>) -> Result<Global, IndexError> {
    let malformed = || IndexError::malformed("a variable", name);
    let (mut prefix, text) = Prefix::read(text);
    let (keyword, definition) = text.split_once(' ').ok_or_else(malformed)?;
    match keyword {
        "global" | "constant" => {}
        "alias" => {
            let fields = split_list(definition);
            if let Some(extra) = fields.get(2) {
                return Err(IndexError::unknown_keyword(name, extra));
            }
            let target = fields.get(1).and_then(|aliasee| split_type(aliasee)).ok_or_else(malformed)?.1;
            let Some(&target) = scope.globals.get(target) else {
                return Err(IndexError::AliasIntoSymbol(name.into()));
            };
            return Ok(prefix.into_global(name, None, Kind::Alias(target, scope.template(text)?)));
        }
        _ => return Err(IndexError::unknown_keyword(name, keyword)),
    }
    let fields = split_list(definition);
    let (value_type, initializer) =
        fields.first().and_then(|first| split_type(first)).ok_or_else(malformed)?;
    // flang makes a list for each target region, and LLVM numbers all but the first.
    let is_numbered = |number: &str| number.parse::<u32>().is_ok();
    let is_further_list = name.strip_prefix("llvm.compiler.used.").is_some_and(is_numbered);
    match if is_further_list { "llvm.compiler.used" } else { name } {
        "llvm.used" | "llvm.compiler.used" | "llvm.global.annotations" => {
            let members = scope.template(initializer)?.globals().map(|(global, _)| global).collect();
            return Ok(prefix.into_list(name, value_type, Kind::Used(members)));
        }
        "llvm.global_ctors" | "llvm.global_dtors" => {
            let entries =
                split_brackets(initializer).map(|(entries, _)| split_list(entries)).unwrap_or_default();
            let entries = entries.iter().map(|entry| read_structor(entry, scope).ok_or_else(malformed));
            return Ok(prefix.into_list(
                name,
                value_type,
                Kind::Structors(entries.collect::<Result<_, _>>()?),
            ));
        }
        _ if name.starts_with("llvm.") || prefix.linkage == Some(Linkage::Appending) => {
            return Err(IndexError::SpecialVariable(name.into()));
        }
        _ => {}
    }
    let (mut alignment, mut comdat, mut section, mut trailer) = (None, None, None, String::new());
    for field in &fields[1..] {
        let keyword = tokens(field).next().ok_or_else(malformed)?;
        let value = field[keyword.end()..].trim_start();
        match keyword.text {
            "align" => alignment = Some(value.parse().map_err(|_| malformed())?),
            GUID => {}
            "comdat" => comdat = take_comdat(field, name).0,
            word => {
                check_trailer(name, field)?;
                section = section.or((word == "section").then_some(value));
                prefix.attachments.extend(word.starts_with('!').then_some(word));
                trailer.extend([", ", field]);
            }
        }
    }
    let variable = Variable {
        address_space: prefix.address_space,
        externally_initialized: prefix.externally_initialized,
        constant: keyword == "constant",
        value_type: scope.template(value_type)?,
        initializer: (!initializer.is_empty()).then(|| scope.template(initializer)).transpose()?,
        alignment,
        has_section: section.is_some(),
        is_emitted: section != Some("\"llvm.metadata\""),
        trailer: scope.template(&trailer)?,
        table: None,
    };
    Ok(prefix.into_global(name, comdat, Kind::Variable(Box::new(variable))))
}

fn read_structor(entry: &str, scope: &Scope<'_>) -> Option<Structor> {
    let fields = split_list(split_brackets(split_type(entry)?.1)?.0);
    let global = |field: &str| scope.global(&tokens(field).find(|token| token.class == Class::Global)?).ok();
    Some(Structor {
        priority: split_type(fields.first()?)?.1.parse().ok()?,
        function: global(fields.get(1)?)?,
        associated: global(fields.get(2)?),
    })
}
