//! Running other programs, and finding files for them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

/// Runs one announced, timed step.
pub(crate) fn step<T>(title: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    eprintln!("==> {title}");
    let start = Instant::now();
    let value = work().with_context(|| title.to_owned())?;
    eprintln!("<== {title}: {:.0} s\n", start.elapsed().as_secs_f64());
    Ok(value)
}

/// Works on every core, and gives the results in order or else every failure. `work` is told its worker's number.
pub(crate) fn in_parallel<T, R: Send>(
    jobs: impl Iterator<Item = T> + Send,
    work: impl Fn(usize, T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let jobs = Mutex::new(jobs.enumerate());
    let outcomes = Mutex::new(BTreeMap::new());
    let next = || jobs.lock().expect("no worker panicked").next();
    std::thread::scope(|scope| {
        for worker in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            let (work, outcomes) = (&work, &outcomes);
            scope.spawn(move || {
                while let Some((position, job)) = next() {
                    let outcome = work(worker, job);
                    outcomes.lock().expect("no worker panicked").insert(position, outcome);
                }
            });
        }
    });
    let outcomes = outcomes.into_inner().expect("no worker panicked");
    let errors = outcomes.values().filter_map(|outcome| outcome.as_ref().err());
    let failures = Vec::from_iter(errors.map(|error| format!("{error:#}")));
    ensure!(failures.is_empty(), "{} failed\n{}", failures.len(), failures.join("\n"));
    outcomes.into_values().collect()
}

/// Ways to run a command that treat a non-zero exit as an error.
pub(crate) trait Checked {
    /// The command as a user would type it.
    fn line(&self) -> String;
    /// Runs it on the terminal.
    fn run(&mut self) -> Result<()>;
    /// Runs it and returns its standard output. On failure, the error holds all that it printed.
    fn read(&mut self) -> Result<String>;
}

impl Checked for Command {
    fn line(&self) -> String {
        let words = std::iter::once(self.get_program()).chain(self.get_args());
        words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
    }

    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot start `{}`", self.line()))?;
        ensure!(status.success(), "`{}` failed ({status})", self.line());
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.output().with_context(|| format!("cannot start `{}`", self.line()))?;
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        ensure!(output.status.success(), "`{}` failed ({})\n{stdout}{stderr}", self.line(), output.status);
        Ok(stdout.into_owned())
    }
}

/// Where a program is on the `PATH`.
pub(crate) fn which(program: &str) -> Option<PathBuf> {
    let file = format!("{program}{}", std::env::consts::EXE_SUFFIX);
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(&file)).find(|path| path.is_file())
}

/// The files with this extension under a folder, in order, outside hidden and build folders.
pub(crate) fn files(folder: impl AsRef<Path>, extension: &str) -> Result<Vec<PathBuf>> {
    let folder = folder.as_ref();
    let mut found = Vec::new();
    for entry in folder.read_dir().with_context(|| format!("cannot list {}", folder.display()))? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name());
        if entry.file_type()?.is_dir() {
            if name != "target" && !name.to_string_lossy().starts_with('.') && !path.join("pyvenv.cfg").exists() {
                found.extend(files(path, extension)?);
            }
        } else if path.extension().is_some_and(|found| found == extension) {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}
