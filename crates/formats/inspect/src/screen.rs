//! The width that a report keeps within.

use std::env;

use kiln_names::Names;
use textwrap::{Options, WordSeparator, WordSplitter};

/// Also the width of a report that goes to a file or a pipe.
const WIDEST: usize = 200;
const NARROWEST: usize = 40;
/// What a report puts before a name on its line.
const MARGIN: usize = 14;
const LONGEST_NAME: usize = 100;

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Screen {
    /// Shorten no name, and fold no line
    #[arg(long)]
    full_names: bool,
}

impl Screen {
    pub fn width(self) -> usize {
        if self.full_names {
            return usize::MAX;
        }
        let terminal = || terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| width.0.into());
        let asked = env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        asked.or_else(terminal).unwrap_or(WIDEST).clamp(NARROWEST, WIDEST)
    }

    pub fn name_width(self) -> usize {
        if self.full_names { usize::MAX } else { (self.width() - MARGIN).min(LONGEST_NAME) }
    }

    pub fn names<'a>(self, symbols: impl IntoIterator<Item = &'a str>) -> Names {
        Names::new(symbols, self.name_width())
    }

    /// A line that is too long goes on below, indented further.
    pub fn fold(self, text: &str) -> String {
        let (width, mut folded) = (self.width(), String::new());
        for line in text.lines() {
            let indent = " ".repeat((line.len() - line.trim_start().len() + 4).min(width / 2));
            let options = Options::new(width)
                .subsequent_indent(&indent)
                .word_separator(WordSeparator::AsciiSpace)
                .word_splitter(WordSplitter::NoHyphenation);
            textwrap::wrap(line, options).iter().for_each(|part| folded.extend([part, "\n"]));
        }
        folded
    }
}
