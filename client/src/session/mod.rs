//! One intercepted command: its device links, and the account of them that it leaves.

mod account;
mod ask;
mod attempt;
mod budgets;
mod compiles;
mod device;
mod progress;
mod report;
mod state;
mod trace;
mod trial;
mod turn;
mod verify;

pub use ask::Answer;
pub use attempt::{attempt, end_wrapper, pass_through};
pub use device::{Done, Undone, Verdict};
pub use state::{OFF_THE_RECORD, Session, full_path};
pub use turn::make_stock_links_take_turns;
pub use verify::Choice;
