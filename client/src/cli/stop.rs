//! `kiln stop`.

use anyhow::Result;
use kiln_config::Config;
use kiln_connection::{Connection, Ending, Stopped};
use kiln_process::say;

pub fn run() -> Result<String> {
    // No project sets anything of the daemon's, so a mistake in its file is no obstacle.
    let config = Config::load_for_service()?;
    let stopped = Connection::stop_local(&config, &|| say("waiting for the daemon to finish its uploads"))?;
    Ok(if stopped.is_empty() { "no daemon was running\n".into() } else { stopped.iter().map(line).collect() })
}

fn line(Stopped { pid, how }: &Stopped) -> String {
    let daemon = pid.map_or_else(|| "the daemon".into(), |pid| format!("the daemon (process {pid})"));
    match how {
        Ending::Exited => format!("stopped {daemon}\n"),
        Ending::Killed => format!("killed {daemon}, which did not answer\n"),
        Ending::SetAside => {
            format!("{daemon} does not answer and can't be killed now; no link will use it\n")
        }
    }
}
