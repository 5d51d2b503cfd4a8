//! Reasons on the wire, and their counts.

use kiln_link::Route;
use kiln_reason::{Detour, Detours, GivenUp, Parts, Reason};

use crate::v1;

/// Of a reason's text in the counters, since it may quote any name.
const LONGEST_REASON: usize = 300;
/// Of those that are told apart by their text.
const MOST_REASONS: usize = 200;

const GIVEN_UP: [(GivenUp, v1::GivenUp); 6] = [
    (GivenUp::NeutralPositions, v1::GivenUp::NeutralPositions),
    (GivenUp::FunctionUnits, v1::GivenUp::FunctionUnits),
    (GivenUp::Library, v1::GivenUp::Library),
    (GivenUp::Split, v1::GivenUp::Split),
    (GivenUp::Cache, v1::GivenUp::Cache),
    (GivenUp::Kiln, v1::GivenUp::Kiln),
];

impl From<Reason> for v1::Reason {
    fn from(reason: Reason) -> Self {
        let Parts { kind, text, details } = reason.into();
        Self { kind, text, details: details.into_iter().collect() }
    }
}

impl From<v1::Reason> for Reason {
    fn from(v1::Reason { kind, text, details }: v1::Reason) -> Self {
        Parts { kind, text, details: details.into_iter().collect() }.into()
    }
}

pub fn encode_detours(detours: &Detours) -> Vec<v1::Detour> {
    let encode = |detour: &Detour| {
        let given_up = GIVEN_UP.iter().find(|(own, _)| *own == detour.given_up).map(|&(_, wire)| wire);
        v1::Detour {
            given_up: given_up.unwrap_or_default().into(),
            reason: Some(detour.reason.clone().into()),
        }
    };
    detours.0.iter().map(encode).collect()
}

/// A peer of the first release sends only `text`.
pub fn decode_detours(detours: Vec<v1::Detour>, text: String) -> Detours {
    let decode = |detour: v1::Detour| {
        let &(given_up, _) = GIVEN_UP.iter().find(|(_, wire)| *wire == detour.given_up())?;
        Some(Detour { given_up, reason: detour.reason?.into() })
    };
    match detours.into_iter().map(decode).collect::<Option<Vec<_>>>() {
        Some(detours) if !detours.is_empty() || text.is_empty() => Detours(detours),
        _ => Detours::one(GivenUp::Split, Reason::Other { text }),
    }
}

impl v1::Counters {
    /// For each kind of reason that led to `route`, the latest one and the number of links.
    pub fn reasons_for(&self, route: Route) -> Vec<(Reason, u64)> {
        let mut counters = self.clone();
        counters.adopt_untyped_reasons();
        let counts = counters.reason_counts.into_iter().filter(|count| count.route() == route.into());
        counts.filter_map(|count| Some((count.reason?.into(), count.links))).collect()
    }

    /// Counts a link that went `whole` or fell back.
    pub fn count_reason(&mut self, route: v1::Route, detours: &Detours) {
        self.adopt_untyped_reasons();
        let text = detours.to_string();
        let text = self.add_text(route, &text[..text.floor_char_boundary(LONGEST_REASON)], 1);
        let reason = match detours.last() {
            Some(Reason::Other { .. }) | None => Reason::Other { text: text.into() },
            Some(reason) => reason.clone(),
        };
        self.add_reason(route, reason, 1);
    }

    pub(crate) fn add_reasons(&mut self, other: &Self) {
        self.adopt_untyped_reasons();
        for (route, texts) in
            [(v1::Route::Whole, &other.whole_reasons), (v1::Route::Fallback, &other.fallback_reasons)]
        {
            texts.iter().for_each(|(text, &links)| _ = self.add_text(route, text, links));
        }
        for count in &other.reason_counts {
            count
                .reason
                .iter()
                .for_each(|reason| self.add_reason(count.route(), reason.clone().into(), count.links));
        }
    }

    /// Returns the text under which they were counted.
    fn add_text<'a>(&mut self, route: v1::Route, text: &'a str, links: u64) -> &'a str {
        let by_text =
            if route == v1::Route::Whole { &mut self.whole_reasons } else { &mut self.fallback_reasons };
        let text =
            if by_text.len() < MOST_REASONS || by_text.contains_key(text) { text } else { "other reasons" };
        *by_text.entry(text.into()).or_default() += links;
        text
    }

    fn add_reason(&mut self, route: v1::Route, reason: Reason, links: u64) {
        let is_untyped = matches!(reason, Reason::Other { .. });
        let mut reason = v1::Reason::from(reason);
        for text in reason.details.values_mut().chain([&mut reason.text]) {
            text.truncate(text.floor_char_boundary(LONGEST_REASON));
        }
        let is_alike =
            |known: &v1::Reason| known.kind == reason.kind && (!is_untyped || known.text == reason.text);
        let mut counts = self.reason_counts.iter_mut();
        match counts.find(|count| count.route() == route && count.reason.as_ref().is_some_and(is_alike)) {
            Some(count) => (count.reason, count.links) = (Some(reason), count.links + links),
            None => {
                self.reason_counts.push(v1::ReasonCount { route: route.into(), reason: Some(reason), links })
            }
        }
    }

    /// The first release counted by text alone.
    fn adopt_untyped_reasons(&mut self) {
        if self.reason_counts.is_empty() {
            let whole = self.whole_reasons.clone().into_iter().map(|count| (v1::Route::Whole, count));
            let fallback =
                self.fallback_reasons.clone().into_iter().map(|count| (v1::Route::Fallback, count));
            let mut counts: Vec<_> = whole.chain(fallback).collect();
            counts.sort();
            for (route, (text, links)) in counts {
                self.add_reason(route, Reason::Other { text }, links);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unknown(option: &str) -> Detours {
        Detours::one(GivenUp::Cache, Reason::UnknownOption { option: option.into() })
    }

    #[test]
    fn detours_survive_the_wire_and_a_released_peers_text_is_kept() {
        assert_eq!(decode_detours(encode_detours(&unknown("-a")), unknown("-a").to_string()), unknown("-a"));
        assert_eq!(decode_detours(Vec::new(), "some words".into()).to_string(), "some words");
        assert!(decode_detours(Vec::new(), String::new()).is_empty());
    }

    #[test]
    fn links_are_counted_by_kind_beside_what_was_counted_by_text() {
        let mut counters = v1::Counters { whole_reasons: [("old".into(), 5)].into(), ..Default::default() };
        counters.count_reason(v1::Route::Whole, &unknown("-a"));
        counters.count_reason(v1::Route::Whole, &unknown("-b"));
        let expected =
            [(Reason::Other { text: "old".into() }, 5), (Reason::UnknownOption { option: "-b".into() }, 2)];
        assert_eq!(counters.reasons_for(Route::Whole), expected);
        assert_eq!((counters.whole_reasons.len(), counters.reasons_for(Route::Fallback).len()), (3, 0));
    }
}
