//! Short names that still tell a program's symbols apart.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use unicode_width::UnicodeWidthStr;

use crate::outline::{GAP, Outline};
use crate::spelling::{brief_name, source_name};

/// With less room than this, a name says nothing.
const NARROWEST: usize = 16;
/// Filling a name ends once this many words have not fitted.
const MOST_MISSES: usize = 4;

/// The names of one report's symbols.
pub struct Names {
    width: usize,
    known: HashMap<String, String>,
}

impl Names {
    /// Names of at most `width` columns; `usize::MAX` keeps them whole. Give it all of a program's kernels,
    /// shown or not, since a long name keeps the words that set it apart from the others.
    pub fn new<'a>(symbols: impl IntoIterator<Item = &'a str>, width: usize) -> Self {
        let width = width.max(NARROWEST);
        let symbols: BTreeSet<&str> = symbols.into_iter().collect();
        let names = shorten(&spellings(&symbols, width), width);
        let symbols = symbols.into_iter().map(String::from);
        Self { width, known: symbols.zip(numbered(names, width)).collect() }
    }

    /// A symbol that was not among those given is shortened by itself.
    pub fn of(&self, symbol: &str) -> String {
        let alone = || Self::new([symbol], self.width).known.remove(symbol).unwrap_or_default();
        self.known.get(symbol).cloned().unwrap_or_else(alone)
    }
}

/// A name that is too long first loses its parameters, unless it is overloaded.
fn spellings(symbols: &BTreeSet<&str>, width: usize) -> Vec<String> {
    let both: Vec<_> = symbols.iter().map(|symbol| (source_name(symbol), brief_name(symbol))).collect();
    let mut overloads: HashMap<&str, HashSet<&str>> = HashMap::new();
    for (whole, brief) in &both {
        overloads.entry(brief).or_default().insert(whole);
    }
    let choose = |(whole, brief): &(String, String)| {
        if whole.width() <= width || overloads[brief.as_str()].len() > 1 { whole } else { brief }.clone()
    };
    both.iter().map(choose).collect()
}

fn shorten(names: &[String], width: usize) -> Vec<String> {
    let fits = |text: &str| text.width() <= width;
    let is_long = |name: &&String| !fits(name);
    let long: Vec<_> = names.iter().filter(is_long).map(|name| without_noise(name)).collect();
    let mut outlines: Vec<_> = long.iter().map(|name| Outline::new(name)).collect();
    let mut uses: HashMap<&str, usize> = HashMap::new();
    for (_, word, _) in outlines.iter().flat_map(Outline::words) {
        *uses.entry(word).or_default() += 1;
    }
    keep_differences(&mut outlines, fits);

    let mut filled = outlines.into_iter().map(|mut outline| {
        // A word that most names have is a library's; the rare ones are the user's.
        let mut words: Vec<_> = outline.words().collect();
        words.sort_by_key(|&(place, word, depth)| {
            let is_name = word.starts_with(|c: char| c.is_alphabetic() || c == '_' || c == '{');
            (!is_name, (uses[word] + 1).ilog2(), depth, place)
        });
        let misses = words.into_iter().filter(|&(place, ..)| !outline.keep(place, fits));
        misses.take(MOST_MISSES).for_each(drop);
        cut(&outline.text(), width)
    });
    names
        .iter()
        .map(|name| if fits(name) { name.clone() } else { filled.next().unwrap_or_default() })
        .collect()
}

/// Less anonymous namespaces, and the types of numbers such as `(unsigned int)256`.
fn without_noise(name: &str) -> String {
    let mut plain = String::new();
    for piece in name.replace("(anonymous namespace)::", "").split_inclusive(')') {
        if piece.starts_with(|c: char| c.is_ascii_digit() || c == '-') && plain.ends_with(')') {
            plain.truncate(plain.rfind('(').unwrap_or(plain.len()));
        }
        plain += piece;
    }
    plain
}

/// Among names that look alike, keeps the token at which they first part, and so on within each part.
fn keep_differences(outlines: &mut [Outline<'_>], fits: impl Fn(&str) -> bool) {
    let mut alike: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (index, outline) in outlines.iter().enumerate() {
        alike.entry(outline.text()).or_default().push(index);
    }
    let mut forks = vec![Vec::new(); outlines.len()];
    let mut groups: Vec<_> = alike.into_values().map(|group| (group, 0)).collect();
    while let Some((group, place)) = groups.pop() {
        let mut parts: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for &index in &group {
            parts.entry(outlines[index].token(place)).or_default().push(index);
        }
        if parts.len() > 1 {
            // A namespace is worth its room only where the words after it don't differ.
            let word = |index: usize| outlines[index].past_namespaces(place);
            let words: HashSet<_> =
                parts.values().map(|part| outlines[part[0]].token(word(part[0]))).collect();
            for &index in &group {
                forks[index].push(if words.len() == parts.len() { word(index) } else { place });
            }
        }
        let open = parts.into_iter().filter(|(token, part)| token.is_some() && part.len() > 1);
        groups.extend(open.map(|(_, part)| (part, place + 1)));
    }
    for (outline, forks) in outlines.iter_mut().zip(forks) {
        // If not all fit, the last matters most: it parts a name from its nearest neighbour.
        for place in forks.into_iter().rev() {
            outline.keep(place, &fits);
        }
    }
}

/// Names that are still equal, such as those of two files' static kernels, get a number each.
fn numbered(mut names: Vec<String>, width: usize) -> Vec<String> {
    let mut uses: HashMap<String, usize> = HashMap::new();
    names.iter().for_each(|name| *uses.entry(name.clone()).or_default() += 1);
    let (mut taken, mut last_numbers) = (HashSet::new(), HashMap::new());
    for name in names.iter_mut().filter(|name| uses[name.as_str()] > 1) {
        let number = last_numbers.entry(name.clone()).or_insert(0);
        *name = loop {
            *number += 1;
            let mark = format!(" #{number}");
            let marked = cut(name, width - mark.len()) + &mark;
            if !uses.contains_key(&marked) && taken.insert(marked.clone()) {
                break marked;
            }
        };
    }
    names
}

/// `text` in at most `width` columns, less its middle if need be.
pub fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let room = width.saturating_sub(1);
    let places = || text.char_indices().map(|(at, _)| at);
    let head = places().take_while(|&at| text[..at].width() <= room - room / 2).last().unwrap_or(0);
    let tail = places().rev().take_while(|&at| text[at..].width() <= room / 2).last().unwrap_or(text.len());
    format!("{}{GAP}{}", &text[..head], &text[tail..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(functor: &str, size: u32) -> String {
        let policy = "lib::impl::RangePolicy<lib::Device, lib::Schedule<lib::Static>, lib::IndexType<long> >";
        format!("lib::impl::launch<lib::impl::ParallelFor<{policy}, {functor}, lib::Device>, {size}u>")
    }

    #[test]
    fn a_long_name_keeps_what_sets_it_apart() {
        let symbols = [
            launch("advect(int)::{lambda(int)#1}", 256),
            launch("advect(int)::{lambda(int)#2}", 256),
            launch("Diffuse<float>", 256),
            launch("Diffuse<double>", 256),
            launch("Diffuse<double>", 512),
        ];
        let names = Names::new(symbols.iter().map(String::as_str), 50);
        let parts = [
            ["advect", "#1}"],
            ["advect", "#2}"],
            ["Diffuse", "float"],
            ["double", "256"],
            ["double", "512"],
        ];
        for (symbol, parts) in symbols.iter().zip(parts) {
            let name = names.of(symbol);
            assert!(name.starts_with("launch<") && parts.iter().all(|part| name.contains(part)), "{name}");
        }
    }

    #[test]
    fn names_differ_and_fit_at_any_width() {
        let mut symbols: Vec<_> =
            (0..30).map(|n| launch(&format!("格子<{}, Größe{}>", n % 5, n % 3), n)).collect();
        symbols.extend(["_ZL1fv.intern.1a", "_ZL1fv.intern.2b", "f() #1", ">>, (", ""].map(String::from));
        symbols.extend((0..12).map(|n| format!("{0}{n}{0}", "x".repeat(150))));
        for width in [NARROWEST, 30, 80, 200, usize::MAX] {
            let names = Names::new(symbols.iter().map(String::as_str), width);
            let shown: HashSet<_> = symbols.iter().map(|symbol| names.of(symbol)).collect();
            assert_eq!(shown.len(), symbols.len());
            assert!(shown.iter().all(|name| name.width() <= width), "{shown:?}");
        }
    }
}
