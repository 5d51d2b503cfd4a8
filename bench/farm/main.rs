//! What two cores can't show: `farm replay` plays the last link, which should be a cold one, on a
//! simulated farm, and `farm dispatch WORKER LLVM-BIN` times a real daemon's hand-out of jobs.
//! `farm relay ADDRESS MILLISECONDS` puts a real daemon that far away.

mod relay;
mod replay;
mod throughput;

use std::error::Error;
use std::time::Duration;

use kiln_config::Config;
use kiln_connection::Connection;

const WORKERS: [usize; 4] = [8, 64, 256, 1024];
const NETWORK_DELAY: Duration = Duration::from_millis(1);
const JOBS: u32 = 20_000;

fn main() -> Result<(), Box<dyn Error>> {
    match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [command] if command == "replay" => replay_last_link(),
        [command, worker, bin] if command == "dispatch" => {
            let rate = throughput::jobs_per_second(worker.as_ref(), bin.as_ref(), JOBS)?;
            println!("The daemon handed out {rate:.0} trivial jobs a second (target: 2,000).");
            Ok(())
        }
        [command, address, delay] if command == "relay" => {
            relay(&address.to_string_lossy(), Duration::from_millis(delay.to_string_lossy().parse()?))
        }
        _ => {
            Err("usage: farm replay | farm dispatch WORKER LLVM-BIN | farm relay ADDRESS MILLISECONDS".into())
        }
    }
}

/// Prints its URL. Then, for each line of input: the round trips, and the bytes to and from the daemon.
fn relay(daemon: &str, delay: Duration) -> Result<(), Box<dyn Error>> {
    let relay = relay::Relay::to(daemon, delay)?;
    println!("{}", relay.url);
    for _ in std::io::stdin().lines().map_while(Result::ok) {
        let connections = relay.take();
        let sum = |figure: fn(&relay::Traffic) -> u64| connections.iter().map(figure).sum::<u64>();
        println!(
            "{} {} {}",
            sum(|one| one.round_trips),
            sum(|one| one.to_daemon),
            sum(|one| one.from_daemon)
        );
    }
    Ok(())
}

fn replay_last_link() -> Result<(), Box<dyn Error>> {
    let link = Connection::open_local(&Config::load()?)?.history(None)?.ok_or("there has been no link")?;
    let reports: Vec<_> = link.targets.into_iter().map(|(_, report)| report).collect();
    println!(
        "| workers (simulated) | time | speed-up | over the bound (target: 1.2x) |\n| ---: | ---: | ---: | ---: |"
    );
    for workers in WORKERS {
        let replay = replay::replay(&reports, workers, NETWORK_DELAY);
        let (seconds, speed_up, over) =
            (replay.elapsed.as_secs_f64(), replay.speed_up(), replay.over_bound());
        println!("| {workers} | {seconds:.2} s | {speed_up:.1}x | {over:.2}x |");
    }
    let stages = reports.iter().flat_map(|report| &report.stages).filter(|stage| stage.name != "lower");
    let serial: f64 = stages.map(|stage| stage.duration.as_secs_f64()).sum();
    let units = reports.iter().flat_map(|report| &report.unit_reports);
    let longest = serial + units.map(|unit| unit.timing.duration).max().unwrap_or_default().as_secs_f64();
    let chain = replay::replay(&reports, 1, NETWORK_DELAY).critical_path.as_secs_f64();
    println!(
        "\nThe stages before and after lowering take {serial:.2} s: {longest:.2} s with the longest unit, \
         and {chain:.2} s with the longest chain of units."
    );
    Ok(())
}
