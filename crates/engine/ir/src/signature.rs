//! The parts of a function's header, or of a call.

use crate::lex::{Class, split_brackets, split_list, split_type, tokens};

#[derive(Debug)]
pub struct Signature<'a> {
    /// All that precedes the name.
    pub result: &'a str,
    pub name: &'a str,
    pub parameters: Vec<Parameter<'a>>,
    /// All that follows the parameters.
    pub rest: &'a str,
    pub(crate) parameters_at: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Parameter<'a> {
    pub value_type: &'a str,
    pub attributes: &'a str,
    /// `%name`, or empty.
    pub name: &'a str,
}

impl<'a> Signature<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let name = tokens(text).find(|token| token.class == Class::Global)?;
        let (parameters, rest) = split_brackets(&text[name.end()..])?;
        let parameters = split_list(parameters).into_iter().map(Parameter::parse).collect::<Option<_>>()?;
        Some(Self {
            result: &text[..name.start],
            name: name.name(),
            parameters,
            rest,
            parameters_at: name.end(),
        })
    }

    /// The result's type, without the keywords and attributes before it.
    pub fn result_type(&self) -> &'a str {
        let result = self.result.trim_end();
        let starts = tokens(result).filter(|token| token.depth == 0 && token.class != Class::Close);
        let mut candidates = starts.map(|token| &result[token.start..]);
        candidates.find(|text| split_type(text).is_some_and(|(_, rest)| rest.is_empty())).unwrap_or(result)
    }
}

impl<'a> Parameter<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (value_type, rest) = split_type(text)?;
        let name = tokens(rest).last().filter(|last| last.class == Class::Local).map_or("", |last| last.text);
        Some(Self { value_type, attributes: rest.strip_suffix(name)?.trim_end(), name })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attributes_are_told_from_types_and_names() {
        let text = "fastcc range(i32 0, 2) ptr addrspace(1) @f(ptr byval(%s) align 4 %0, %s %x, i8) #3 {";
        let signature = Signature::parse(text).unwrap();
        assert_eq!(
            (signature.result_type(), signature.name, signature.rest),
            ("ptr addrspace(1)", "f", " #3 {")
        );
        let parts: Vec<_> =
            signature.parameters.iter().map(|p| (p.value_type, p.attributes, p.name)).collect();
        assert_eq!(parts, [("ptr", "byval(%s) align 4", "%0"), ("%s", "", "%x"), ("i8", "", "")]);
    }
}
