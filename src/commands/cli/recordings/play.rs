//! `propylon recordings play` shows a recording's output at the pace at which it was written.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Seek, Write};
use std::time::Duration;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use tokio::time::Instant;

use super::filter::{Filter, Viewer};
use super::{JSON, cast};
use crate::base::model::explanation::GROUP;
use crate::base::model::recording::RECORDINGS;
use crate::commands::cli::remote::{KubeconfigOptions, Options, Output, Remote, path_of};
use crate::commands::cli::{Failure, print};

#[derive(Args)]
pub struct Play {
    /// The recording's name, as listed
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    name: String,
    /// Play this many times as fast
    #[arg(long, default_value = "1", value_name = "FACTOR", value_parser = positive)]
    speed: f64,
    /// Shorten longer pauses to this
    #[arg(long, default_value = "2", value_name = "SECONDS", value_parser = seconds)]
    idle_time_limit: f64,
    #[command(flatten)]
    kubeconfig: KubeconfigOptions,
}

/// The bounds keep every pause within what a clock can hold.
fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse::<f64>().ok().filter(|number| (0.001..=1e6).contains(number));
    number.ok_or("it must be a number from 0.001 to 1000000")
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    positive(text.strip_suffix('s').unwrap_or(text))
}

pub async fn play(Play { name, speed, idle_time_limit, kubeconfig }: Play) -> Result<(), Failure> {
    let remote = Remote::connect(&Options { kubeconfig, output: Output::Text })?.patient();
    let recording = remote.fetch(&path_of(GROUP, RECORDINGS, Some(name.as_str())), JSON).await?.success()?;
    // A reply that was read at the pace of playing could outlast the gateway's patience. The file has no name.
    let mut file = tempfile::tempfile()?;
    let fetched = cast::read(&remote, &name, |lines| Ok(file.write_all(lines.as_bytes())?)).await;
    file.rewind()?;
    let mut filter = Filter::new(match (std::io::stdout().is_terminal(), recording["spec"]["tty"] == true) {
        (false, _) => Viewer::File,
        (true, false) => Viewer::TerminalOfPipe,
        (true, true) => Viewer::Terminal,
    });
    let played: Result<(), Failure> = tokio::select! {
        biased;
        Ok(()) = tokio::signal::ctrl_c() => Ok(()),
        played = replay(file, &mut filter, speed, idle_time_limit) => played,
    };
    let restored = print::exactly(&filter.finish());
    fetched.and(played).and(restored)
}

async fn replay(file: File, filter: &mut Filter, speed: f64, longest_pause: f64) -> Result<(), Failure> {
    let (mut due, mut last) = (Instant::now(), 0.0_f64);
    // The first line is the header.
    for line in BufReader::new(file).lines().skip(1) {
        let (time, kind, text): (f64, String, String) = serde_json::from_str(&line?).map_err(
            |_| "the recording holds a line that is no event; `propylon recordings verify` checks it",
        )?;
        let shown = match kind.as_str() {
            "o" => filter.output(&text),
            "m" => filter.marker(&text),
            _ => continue,
        };
        let pause = (time - last).clamp(0.0, longest_pause) / speed;
        due += Duration::try_from_secs_f64(pause).unwrap_or_default();
        last = time;
        tokio::time::sleep_until(due).await;
        print::exactly(&shown)?;
    }
    Ok(())
}
