//! What all the pages share. The templates escape everything that they are given.

use std::time::Duration;

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub fn document(title: &str, refresh: Option<Duration>, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                @if let Some(refresh) = refresh { meta http-equiv="refresh" content=(refresh.as_secs()); }
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { (body) }
        }
    }
}

pub fn time(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ ..1.0 => format!("{:.0} ms", seconds * 1e3),
        seconds @ ..120.0 => format!("{seconds:.1} s"),
        seconds @ ..7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.1} h", seconds / 3600.0),
    }
}

pub fn units(count: u32) -> String {
    format!("{count} {}", if count == 1 { "unit" } else { "units" })
}

pub fn tally(all: u32, lowered: u32, twins: u32) -> String {
    let reused = all.saturating_sub(lowered).saturating_sub(twins);
    let twins = if twins == 0 { String::new() } else { format!(" and {twins} equal to those") };
    format!("{}, {lowered} lowered{twins}, {reused} reused", units(all))
}
