//! What a check found, for people and for scripts.

use std::env::consts::{ARCH, OS};
use std::fmt;

use serde_json::json;

use super::speed::Measurement;
use crate::{BUILD, DeviceInfo, Schedules, Target};

/// The text has at most this many failures, so that it fits in a bug ticket.
const FAILURES_SHOWN: usize = 10;

/// What [`Client::check`](crate::Client::check) found. It displays as a short text for a bug ticket.
#[derive(Clone, Debug)]
#[must_use]
pub struct Report {
    device: DeviceInfo,
    schedules: Schedules,
    pub(super) unused_matrices: Vec<String>,
    pub(super) programs: usize,
    pub(super) runs: usize,
    pub(super) failures: Vec<Failure>,
    pub(super) measurements: Vec<Measurement>,
    pub(super) is_device_lost: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub program: String,
    pub schedule: String,
    pub plans: Vec<String>,
    pub fault: String,
}

impl Report {
    pub(super) fn new(device: DeviceInfo, target: &Target) -> Self {
        Self {
            device,
            schedules: target.tuning.schedules,
            unused_matrices: Vec::new(),
            programs: 0,
            runs: 0,
            failures: Vec::new(),
            measurements: Vec::new(),
            is_device_lost: false,
        }
    }

    /// Whether everything ran, and agreed with the interpreter.
    pub fn passed(&self) -> bool {
        self.failures.is_empty()
    }

    /// The whole report as one JSON object.
    pub fn to_json(&self) -> String {
        let failures = self.failures.iter().map(|Failure { program, schedule, plans, fault }| {
            json!({ "program": program, "schedule": schedule, "plans": plans, "fault": fault })
        });
        let measurements = self.measurements.iter().map(|Measurement { name, value, unit, problem }| {
            json!({ "name": name, "value": value, "unit": unit, "problem": problem })
        });
        let report = json!({
            "passed": self.passed(),
            "xlava": BUILD,
            "system": format!("{OS} {ARCH}"),
            "device": self.device.name,
            "driver": self.device.driver,
            "vulkan": self.vulkan(),
            "memory_bytes": self.device.memory_bytes,
            "schedules": self.schedules(),
            "matrices": self.matrices(),
            "unused_matrices": self.unused_matrices,
            "programs": self.programs,
            "runs": self.runs,
            "device_lost": self.is_device_lost,
            "failures": Vec::from_iter(failures),
            "measurements": Vec::from_iter(measurements),
        });
        format!("{report:#}")
    }

    fn vulkan(&self) -> String {
        let (major, minor) = self.device.api_version;
        format!("{major}.{minor}")
    }

    fn schedules(&self) -> &'static str {
        if self.schedules == Schedules::Gpu { "gpu" } else { "software" }
    }

    fn matrices(&self) -> Vec<String> {
        self.device.matrices.iter().map(|form| form.to_string()).collect()
    }

    fn write_device(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DeviceInfo { name, kind, driver, memory_bytes, .. } = &self.device;
        writeln!(f, "xlava      {BUILD}, {OS} {ARCH}")?;
        writeln!(f, "device     {name} ({kind}), {} MiB", memory_bytes >> 20)?;
        writeln!(f, "driver     {driver}, Vulkan {}", self.vulkan())?;
        writeln!(f, "schedules  {}", self.schedules())?;
        let matrices = self.matrices();
        writeln!(f, "matrices   {}", if matrices.is_empty() { "none".to_owned() } else { matrices.join(", ") })?;
        self.unused_matrices.iter().try_for_each(|form| writeln!(f, "unused     {form}"))
    }

    fn write_failures(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Failure { program, schedule, plans, fault } in self.failures.iter().take(FAILURES_SHOWN) {
            writeln!(f, "\nFAILED {program}, {schedule}\n  {fault}")?;
            plans.iter().try_for_each(|plan| writeln!(f, "  plan: {plan}"))?;
        }
        if self.failures.len() > FAILURES_SHOWN {
            writeln!(f, "\n--json lists {} more failures", self.failures.len() - FAILURES_SHOWN)?;
        }
        if self.is_device_lost {
            writeln!(f, "\nThe device was lost, so nothing further was run")?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_device(f)?;
        if !self.measurements.is_empty() {
            writeln!(f)?;
        }
        for Measurement { name, value, unit, problem } in &self.measurements {
            writeln!(f, "{name:17}{value:9.1} {unit:8} {problem}")?;
        }
        self.write_failures(f)?;
        let verdict = if self.passed() { "passed" } else { "FAILED" };
        write!(f, "\n{verdict}: programs {}, runs {}, failures {}", self.programs, self.runs, self.failures.len())
    }
}
