//! Reads a node of debug information, and finds the fields that say where things stand in the source.
//!
//! Those become holes, so that a unit can be written with other values in them. Names are among them:
//! that of a lambda holds its line, and so does that of every template which it is given to.

use std::sync::Arc;

use crate::error::IndexError;
use crate::lex::{split_brackets, split_list, unescape};
use crate::template::{Builder, Scope};
use crate::{NodeId, Reference, Template, TextId, Use};

/// Nodes whose lines LLVM only compares and copies. From `writeDI…` in llvm/lib/IR/AsmWriter.cpp.
#[rustfmt::skip]
const KINDS: &[&str] = &[
    "DILocation", "DILocalVariable", "DIDerivedType", "DISubprogram", "DILexicalBlock", "DISubroutineType",
    "DICompositeType", "DITemplateTypeParameter", "DITemplateValueParameter", "DIBasicType", "DIEnumerator",
    "DISubrange", "DIFile", "DINamespace", "DILexicalBlockFile", "DIGlobalVariable", "DILabel", "DIAssignID",
    "DIGlobalVariableExpression", "DIImportedEntity", "DICompileUnit", "DIStringType", "DIGenericSubrange",
    "DIModule", "DICommonBlock",
];

/// Their fields that hold no line, and ask for no other section than the usual ones. From the same.
#[rustfmt::skip]
const PLAIN_FIELDS: &[&str] = &[
    "scope", "column", "inlinedAt", "file", "type", "flags", "tag", "baseType", "size", "offset", "arg", "name",
    "spFlags", "unit", "types", "elements", "templateParams", "declaration", "retainedNodes", "value", "align",
    "atomGroup", "atomRank", "isImplicitCode", "keyInstructions", "linkageName", "identifier", "encoding",
    "extraData", "dwarfAddressSpace", "addressSpace", "memorySpace", "annotations", "containingType",
    "virtualIndex", "thisAdjustment", "thrownTypes", "vtableHolder", "cc", "defaulted", "isUnsigned", "count",
    "lowerBound", "upperBound", "stride", "exportSymbols", "discriminator", "isLocal", "isDefinition", "var",
    "expr", "entity", "isArtificial", "dataSize", "enumKind", "dataLocation", "associated", "allocated", "rank",
    "stringLength", "stringLengthExpression", "stringLocationExpression", "isDecl", "filename", "directory",
    "checksumkind", "language", "sourceLanguageName", "sourceLanguageVersion", "producer", "isOptimized",
    "runtimeVersion", "splitDebugInlining", "sysroot",
];

/// A compile unit must have the first, or it gets tables of names, and one of the others.
const NO_NAME_TABLE: &str = "nameTableKind: None";
const EMISSIONS: [&str; 3] = ["FullDebug", "LineTablesOnly", "NoDebug"];

const MD5_DIGITS: usize = 32;

/// What a node says of its place, besides what is in its template's holes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    /// A location has none of its own, and is in that of its scope.
    pub file: Option<NodeId>,
    /// Only for a location or a block: the code that it is part of.
    pub scope: Option<NodeId>,
    /// The node has a kind or a field that the index doesn't know, which may hold a line.
    pub is_unknown: bool,
}

/// `text` may lack its closing bracket. The strings that become holes are added to `texts`.
pub fn read(
    text: &str,
    scope: &Scope<'_>,
    texts: &mut Vec<Arc<[u8]>>,
) -> Result<(Template, Place), IndexError> {
    let (kind, fields) = text.trim_start_matches("distinct ").split_once('(').unwrap_or_default();
    let kind = kind.trim_start_matches('!');
    if !KINDS.contains(&kind) {
        return Ok((scope.template_using(text, Use::Debug)?, Place { is_unknown: true, ..Place::default() }));
    }
    let is_unit = kind == "DICompileUnit";
    let bracketed = &text[text.len() - fields.len() - 1..];
    let fields = split_list(split_brackets(bracketed).map_or(fields, |(inner, _)| inner));
    let mut place = Place { is_unknown: is_unit && !fields.contains(&NO_NAME_TABLE), ..Place::default() };
    let (mut builder, mut done) = (Builder::default(), 0);
    for field in fields {
        let (key, value) = field.split_once(": ").unwrap_or((field, ""));
        let string =
            value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).filter(|s| !s.is_empty());
        let mut keep = |string: &str| {
            texts.push(unescape(string).into());
            TextId(texts.len() as u32 - 1)
        };
        let hole = match (key, string) {
            ("line" | "scopeLine", _) if value == "0" => None,
            ("line" | "scopeLine", _) => {
                Some(Reference::Line(value.parse().map_err(|_| IndexError::malformed("a line", text))?))
            }
            // LLVM knows `decltype(nullptr)` by its name.
            ("name", _) if kind == "DIBasicType" => None,
            ("name" | "linkageName" | "identifier" | "source", Some(string)) => {
                Some(Reference::Text(keep(string)))
            }
            ("checksum", Some(digits)) if digits.len() == MD5_DIGITS => {
                Some(Reference::Checksum(keep(digits)))
            }
            ("file", _) => {
                place.file = scope.nodes.get(value).copied();
                None
            }
            ("scope", _) if kind == "DILocation" || kind.starts_with("DILexicalBlock") => {
                place.scope = scope.nodes.get(value).copied();
                place.is_unknown |= place.scope.is_none();
                None
            }
            _ => {
                // A node that is written in place, as kiln and LLVM write only expressions, is not looked into.
                let is_nested = value.starts_with("!DI") && !value.starts_with("!DIExpression(");
                let is_plain = PLAIN_FIELDS.contains(&key)
                    || field == NO_NAME_TABLE
                    || (key == "emissionKind" && EMISSIONS.contains(&value));
                place.is_unknown |= is_nested || !is_plain;
                None
            }
        };
        if let Some(hole) = hole {
            let start = value.as_ptr().addr() - text.as_ptr().addr();
            scope.append(&mut builder, &text[done..start], Use::Debug)?;
            builder.hole(hole);
            done = start + value.len();
        }
    }
    scope.append(&mut builder, &text[done..], Use::Debug)?;
    Ok((builder.finish(), place))
}
