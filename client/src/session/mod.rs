//! One intercepted command: its device links, and the account of them that it leaves.

mod account;
mod attempt;
mod budgets;
mod device;
mod progress;
mod report;
mod state;
mod trace;
mod turn;
mod verify;

pub use attempt::{attempt, pass_through};
pub use device::{Answer, Undone, Verdict};
pub use state::{Session, full_path};
pub use turn::make_stock_links_take_turns;
pub use verify::Choice;
