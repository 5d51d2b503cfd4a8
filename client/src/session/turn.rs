//! Keeps stock links from running at once where only kiln has made their stand-ins do so.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use kiln_command::Outer;

/// A file in the stand-ins' folder, whose lock is the right to run the stock linker.
const TURN: &str = "turn";

pub fn make_stock_links_take_turns(stand_ins: &Path) -> Result<()> {
    fs::write(stand_ins.join(TURN), "").context("cannot write a temporary file")
}

/// The turn lasts until the file is dropped. `None` if there is no need to wait.
pub fn wait_for_turn() -> Option<File> {
    let turn = File::options().write(true).open(Outer::get()?.folder.join(TURN)).ok()?;
    turn.lock().ok().map(|()| turn)
}
