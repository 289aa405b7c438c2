//! Device time for each thunk, as a table and as a trace.

use std::fmt::{self, Write};
use std::time::Duration;

use xlava_program::Source;

use crate::error::Label;

/// A trace shows this many calls. The table counts all.
const SPAN_LIMIT: usize = 200_000;

/// The time that one thunk took over a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ThunkTime {
    /// The name of its HLO instruction.
    pub name: String,
    /// Its kind, such as `kernel`.
    pub kind: &'static str,
    /// Where the instruction came from.
    pub source: Source,
    /// How often it ran.
    pub calls: u64,
    /// The device's time over all calls.
    pub total: Duration,
}

/// Where the device's time went in one run. It displays as a table.
#[derive(Clone, Debug)]
pub struct Profile {
    program: String,
    run_id: u64,
    thunks: Vec<ThunkTime>,
    /// The thunk, start and length of each call.
    spans: Vec<(usize, Duration, Duration)>,
}

impl Profile {
    pub(crate) fn new(program: &str, run_id: u64, labels: &[Label]) -> Self {
        let idle = |Label { name, kind, source }| ThunkTime { name, kind, source, calls: 0, total: Duration::ZERO };
        Self { program: program.into(), run_id, thunks: labels.iter().cloned().map(idle).collect(), spans: Vec::new() }
    }

    /// Adds a call, or a later part of one.
    pub(crate) fn add(&mut self, thunk: usize, starts_call: bool, start: Duration, end: Duration) {
        let length = end.saturating_sub(start);
        self.thunks[thunk].calls += u64::from(starts_call);
        self.thunks[thunk].total += length;
        if self.spans.len() < SPAN_LIMIT {
            self.spans.push((thunk, start, length));
        }
    }

    /// The thunks that ran, the longest first. Loops and conditionals appear through the thunks inside them.
    pub fn thunks(&self) -> Vec<&ThunkTime> {
        let mut thunks: Vec<_> = self.thunks.iter().filter(|thunk| thunk.calls > 0).collect();
        thunks.sort_by_key(|thunk| std::cmp::Reverse(thunk.total));
        thunks
    }

    /// The time of all thunks.
    pub fn total(&self) -> Duration {
        self.thunks.iter().map(|thunk| thunk.total).sum()
    }

    /// The first 200,000 calls in the JSON trace event format, which Perfetto opens.
    pub fn to_trace(&self) -> String {
        let origin = self.spans.first().map_or(Duration::ZERO, |&(_, start, _)| start);
        let micros = |time: Duration| time.as_nanos() as f64 / 1e3;
        let title = format!("{} (run {})", self.program, self.run_id);
        let mut events =
            vec![format!(r#"{{"ph":"M","pid":1,"tid":1,"name":"process_name","args":{{"name":{}}}}}"#, Json(&title))];
        events.extend(self.spans.iter().map(|&(thunk, start, length)| {
            let ThunkTime { name, kind, source, .. } = &self.thunks[thunk];
            format!(
                r#"{{"ph":"X","pid":1,"tid":1,"name":{},"cat":"{kind}","ts":{},"dur":{},"args":{{"source":{}}}}}"#,
                Json(name),
                micros(start.saturating_sub(origin)),
                micros(length),
                Json(&source.to_string()),
            )
        }));
        format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (thunks, total) = (self.thunks(), self.total());
        let width = thunks.iter().map(|thunk| thunk.name.chars().count()).fold("thunk".len(), usize::max).min(48);
        writeln!(f, "{:>10} {:>6} {:>8}  {:width$}  {:11}  source", "time", "share", "calls", "thunk", "kind")?;
        for ThunkTime { name, kind, source, calls, total: time } in thunks {
            let share = 100.0 * time.as_secs_f64() / total.as_secs_f64().max(f64::MIN_POSITIVE);
            let row = format!("{time:>10.1?} {share:>5.1}% {calls:>8}  {name:width$}  {kind:11}  {source}");
            writeln!(f, "{}", row.trim_end())?;
        }
        writeln!(f, "{total:>10.1?} in all")
    }
}

/// Displays text as a JSON string.
struct Json<'a>(&'a str);

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for letter in self.0.chars() {
            match letter {
                '"' | '\\' | '\0'..' ' => write!(f, "\\u{:04x}", u32::from(letter))?,
                _ => f.write_char(letter)?,
            }
        }
        f.write_char('"')
    }
}
