//! Finds out whether a device gives right answers, and how fast it is. This is `xlava check`.
//!
//! ```
//! use xlava::{Client, check};
//!
//! let report = Client::new()?.check(&check::Options::default().only("softmax/f32"))?;
//! assert!(report.passed(), "{report}");
//! # Ok::<(), xlava::Error>(())
//! ```

mod cases;
mod report;
mod speed;
#[cfg(test)]
mod tests;
mod variants;

use std::fmt;
use std::sync::Arc;

use xlava_eval::{Tolerance, Value, compare, evaluate};

use self::cases::Case;
use self::report::Failure;
pub use self::report::Report;
use self::speed::Benchmark;
use self::variants::Variant;
use crate::{Client, Code, Error, Literal, Module, Program, Result, Target, arrays};

/// Settings of [`Client::check`].
#[derive(Clone)]
#[must_use]
pub struct Options {
    only: String,
    observer: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Default for Options {
    fn default() -> Self {
        Self { only: String::new(), observer: Arc::new(|_| {}) }
    }
}

impl Options {
    /// Runs only the programs and measurements whose names contain `text`, such as `gemm`, `/f16` or `speed`.
    pub fn only(self, text: impl Into<String>) -> Self {
        Self { only: text.into(), ..self }
    }

    /// Called with a line of text before each step, so that a driver that hangs or crashes can be caught in the act.
    pub fn on_step(self, observer: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { observer: Arc::new(observer), ..self }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").field("only", &self.only).finish_non_exhaustive()
    }
}

impl Client {
    /// Runs built-in programs against the interpreter, in each schedule that this client could use, and measures the
    /// device. No cache is used.
    ///
    /// What the device gets wrong is in the report. The only error is an [`Options::only`] that matches nothing.
    pub fn check(&self, options: &Options) -> Result<Report> {
        let cases = Vec::from_iter(cases::all().filter(|case| case.name.contains(&options.only)));
        let benchmarks = Vec::from_iter(Benchmark::ALL.into_iter().filter(|it| it.name().contains(&options.only)));
        if cases.is_empty() && benchmarks.is_empty() {
            return Err(Error::NothingToCheck { only: options.only.clone() });
        }

        let mut checker = Checker::new(self, options);
        for case in &cases {
            checker.check_case(case);
        }
        for benchmark in benchmarks {
            checker.measure(benchmark);
        }
        Ok(checker.report)
    }
}

struct Checker<'a> {
    client: &'a Client,
    options: &'a Options,
    /// The client's target, less the matrices that it would leave unused.
    target: Target,
    report: Report,
}

/// A program's arguments, and the interpreter's results for them.
struct Reference {
    arguments: Vec<Literal>,
    results: Vec<Literal>,
}

impl Reference {
    fn new(module: &Module) -> Result<Self> {
        let shapes = module.entry().parameter_shapes().flat_map(|shape| shape.arrays());
        let arguments = Vec::from_iter(shapes.zip(0..).map(|(shape, seed)| arrays::random(shape, seed)));
        let values = Vec::from_iter(arguments.iter().cloned().map(Value::Leaf));
        let results = evaluate(module, &values)?.into_leaves();
        Ok(Self { arguments, results })
    }

    /// The first result that is outside the tolerance, in words.
    fn disagreement(&self, results: &[Literal]) -> Option<String> {
        results.iter().zip(&self.results).enumerate().find_map(|(number, (actual, expected))| {
            let mismatch = compare(actual, expected, Tolerance::usual_for(expected)).err()?;
            Some(format!("result {number}, {}: {mismatch}", expected.shape()))
        })
    }
}

impl<'a> Checker<'a> {
    fn new(client: &'a Client, options: &'a Options) -> Self {
        (options.observer)("cooperative matrices");
        let mut target = client.target().clone();
        let mut report = Report::new(client.device().clone(), &target);
        for (form, fault) in client.faulty_forms(target.features.matrices) {
            target.features.matrices = target.features.matrices.without(form);
            report.unused_matrices.push(format!("{form}: {fault}"));
        }
        Self { client, options, target, report }
    }

    fn check_case(&mut self, case: &Case) {
        if self.report.is_device_lost {
            return;
        }
        (self.options.observer)(&case.name);
        self.report.programs += 1;
        let module = Module::parse(&case.text).expect("the built-in programs are valid");
        let reference = Reference::new(&module).expect("the interpreter runs the built-in programs");
        for variant in variants::of(&module, case.coverage, &self.target, self.client.compiler_options()) {
            self.check_variant(&case.name, variant, &reference);
        }
    }

    fn check_variant(&mut self, name: &str, variant: Variant, reference: &Reference) {
        if self.report.is_device_lost {
            return;
        }
        let Variant { schedule, plans, program } = variant;
        (self.options.observer)(&format!("{name}, {schedule}: {}", plans.join("; ")));
        self.report.runs += 1;
        let fault = match program.and_then(|program| self.run(program, &reference.arguments)) {
            Ok(results) => reference.disagreement(&results),
            Err(error) => Some(self.describe(&error)),
        };
        if let Some(fault) = fault {
            self.report.failures.push(Failure { program: name.to_owned(), schedule, plans, fault });
        }
    }

    fn run(&self, program: Program, arguments: &[Literal]) -> Result<Vec<Literal>> {
        let executable = self.client.executor().load(program)?;
        self.client.run(&executable, arguments)
    }

    fn measure(&mut self, benchmark: Benchmark) {
        if self.report.is_device_lost {
            return;
        }
        (self.options.observer)(benchmark.name());
        match benchmark.measure(self.client, &self.target) {
            Ok(measurement) => self.report.measurements.push(measurement),
            Err(error) => {
                let fault = self.describe(&error);
                let (program, schedule) = (benchmark.name().to_owned(), variants::DEFAULT.to_owned());
                self.report.failures.push(Failure { program, schedule, plans: Vec::new(), fault });
            }
        }
    }

    /// Also notes a lost device, on which everything that follows would fail.
    fn describe(&mut self, error: &Error) -> String {
        self.report.is_device_lost |= error.code() == Code::Unavailable;
        error.to_string()
    }
}
