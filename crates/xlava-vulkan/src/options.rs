//! Settings, and the one place that reads the environment.

use crate::faults::Faults;
use crate::{Fault, Selector};

/// How to open a [`Device`](crate::Device).
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) selector: Selector,
    pub(crate) validation: bool,
    pub(crate) memory_limit: Option<u64>,
    pub(crate) allocation_limit: Option<u64>,
    pub(crate) force_staging: bool,
    pub(crate) force_transfer_queue: bool,
    pub(crate) staging_bytes: u64,
    pub(crate) work_per_submission: Option<u64>,
    pub(crate) guards: bool,
    pub(crate) faults: Option<Faults>,
}

impl Default for Options {
    /// The best device and all of its memory. Validation is on if `XLAVA_VALIDATION` is set to anything but `0`.
    fn default() -> Self {
        Self {
            selector: Selector::Best,
            validation: std::env::var_os("XLAVA_VALIDATION").is_some_and(|value| !value.is_empty() && value != "0"),
            memory_limit: None,
            allocation_limit: None,
            force_staging: false,
            force_transfer_queue: false,
            staging_bytes: 16 << 20,
            work_per_submission: None,
            guards: false,
            faults: None,
        }
    }
}

impl Options {
    /// Which device to open.
    pub fn device(self, selector: impl Into<Selector>) -> Self {
        Self { selector: selector.into(), ..self }
    }

    /// Runs under the Khronos validation layer, with synchronisation checks. Each message is printed, and makes
    /// every later wait fail. If no wait is left to report it, closing the device panics.
    pub fn validation(self, validation: bool) -> Self {
        Self { validation, ..self }
    }

    /// The most bytes that buffers may take, in place of the budget that the device reports.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Lowers the limit for one allocation, to a multiple of 256 bytes, so that smaller arrays are paged. It is for
    /// tests, and for a driver that cannot allocate as much as it reports.
    pub fn allocation_limit(self, bytes: u64) -> Self {
        Self { allocation_limit: Some(bytes), ..self }
    }

    /// Copies to and from the host as on a discrete card, even where memory is unified.
    pub fn force_staging(self, force_staging: bool) -> Self {
        Self { force_staging, ..self }
    }

    /// For testing: stages copies, and sends them as on a card with a transfer queue. On a device with one queue they
    /// take that path, but overlap nothing.
    pub fn force_transfer_queue(self, force_transfer_queue: bool) -> Self {
        Self { force_transfer_queue, ..self }
    }

    /// The size of the staging ring in each direction, on each queue: 16 MiB unless set, and at least 1 KiB.
    pub fn staging_bytes(self, staging_bytes: u64) -> Self {
        Self { staging_bytes, ..self }
    }

    /// About how many operations a program hands the driver at a time, in place of the device's own figure. A dispatch
    /// with more is split, down to single workgroups. Lower it if a slow GPU's watchdog still resets the device.
    pub fn work_per_submission(self, operations: u64) -> Self {
        Self { work_per_submission: Some(operations), ..self }
    }

    /// For testing kernels: sets every bit of a new buffer, which makes floats NaN, and surrounds it with guard
    /// bytes for [`Stream::guards_intact`](crate::Stream::guards_intact) to check.
    pub fn guards(self, guards: bool) -> Self {
        Self { guards, ..self }
    }

    /// For testing what follows a failure: before each fallible call into the driver, `plan` gets its name, such as
    /// `vkQueueSubmit`. If it returns a fault, the call is not made and fails in that way. It must not use the device.
    /// Which calls are made, and in what order, changes between releases.
    pub fn inject_faults(self, plan: impl Fn(&str) -> Option<Fault> + Send + Sync + 'static) -> Self {
        Self { faults: Some(Faults::new(plan)), ..self }
    }
}
