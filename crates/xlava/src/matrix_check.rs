//! Keeps programs off the cooperative matrices that a device gets wrong.
//!
//! Some drivers advertise matrices that give wrong sums, and the project's tests can run only a software driver's. So
//! on a GPU, the first program that would use a form has it compared with the plain path.

mod probe;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use xlava_target::{MatrixUnit, MatrixUnits};
use xlava_vulkan::DeviceKind;

use self::probe::{Failure, Probe};
use crate::disk_cache::Key;
use crate::{Client, DeviceInfo, Error, Program, Result, Target};

/// Why a form must not be used, or `None` if it may be.
type Fault = Option<String>;

/// What a client knows of its device's forms.
pub(crate) struct MatrixChecks {
    is_on: bool,
    faults: Mutex<HashMap<MatrixUnit, Fault>>,
}

impl MatrixChecks {
    pub(crate) fn new(device: &DeviceInfo) -> Self {
        Self { is_on: device.kind != DeviceKind::Software, faults: Mutex::default() }
    }

    fn faults(&self) -> MutexGuard<'_, HashMap<MatrixUnit, Fault>> {
        self.faults.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Client {
    /// What `compile` gives for `target`, less any form of matrix that the program would use and the device gets wrong.
    pub(crate) fn avoiding_faulty_matrices(
        &self,
        target: &Target,
        compile: impl Fn(&Target) -> Result<Program>,
    ) -> Result<Program> {
        let mut target = target.clone();
        for (&form, fault) in self.matrix_checks.faults().iter() {
            if fault.is_some() {
                target.features.matrices = target.features.matrices.without(form);
            }
        }
        loop {
            let program = compile(&target)?;
            let offered = target.features.matrices;
            if let Some((form, _)) = self.first_faulty_form(&program) {
                target.features.matrices = offered.without(form);
            }
            if target.features.matrices == offered {
                return Ok(program);
            }
        }
    }

    /// A program that is already compiled cannot do without a form, so it is refused only for one that is known to be wrong.
    pub(crate) fn refuse_faulty_matrices(&self, program: &Program) -> Result<()> {
        let mut faulty = self.faulty_forms(program.features().matrices);
        let is_known = |(form, _): &(MatrixUnit, String)| self.matrix_checks.faults().contains_key(form);
        let Some((form, fault)) = faulty.find(is_known) else { return Ok(()) };
        Err(Error::FaultyMatrices { program: program.name.clone(), form, device: self.device().name.clone(), fault })
    }

    fn first_faulty_form(&self, program: &Program) -> Option<(MatrixUnit, String)> {
        self.faulty_forms(program.features().matrices).next()
    }

    /// Checks each form as it is reached. Those that the device lacks are left for loading to refuse.
    pub(crate) fn faulty_forms(&self, forms: MatrixUnits) -> impl Iterator<Item = (MatrixUnit, String)> {
        let is_on_device = |form: &MatrixUnit| self.device().matrices.iter().any(|own| own == *form);
        let to_check = forms.iter().filter(|_| self.matrix_checks.is_on).filter(is_on_device);
        to_check.filter_map(|form| {
            let check = || Probe::new(form, self.executor().device().target())?.run(self.executor().device());
            Some((form, self.fault_of(form, check)?))
        })
    }

    /// Runs `check`, unless this client or the disk cache has its result.
    fn fault_of(&self, form: MatrixUnit, check: impl FnOnce() -> Result<(), Failure>) -> Fault {
        if let Some(fault) = self.matrix_checks.faults().get(&form) {
            return fault.clone();
        }
        // No lock is held meanwhile: compiling runs on rayon's threads, which may themselves be asking.
        let (fault, is_news) = match self.fault_from_disk_or(form, check) {
            Ok(fault) => (fault.clone(), self.matrix_checks.faults().insert(form, fault).is_none()),
            // The cause may pass, as a lack of memory does, so the next program tries again.
            Err(failure) => (Some(failure.to_string()), true),
        };
        if is_news && let Some(fault) = &fault {
            warn(&format!("the {form} cooperative matrices of {} are left unused: {fault}", self.device().name));
        }
        fault
    }

    /// An entry holds the fault's text, or nothing for a form that is right.
    fn fault_from_disk_or(
        &self,
        form: MatrixUnit,
        check: impl FnOnce() -> Result<(), Failure>,
    ) -> Result<Fault, Failure> {
        let key = Key::of(("matrix check", &self.device().name, &self.device().driver, form));
        if let Some(text) = self.disk_cache.as_ref().and_then(|disk| disk.get(key)) {
            return Ok((!text.is_empty()).then(|| String::from_utf8_lossy(&text).into_owned()));
        }
        let fault = match check() {
            Ok(()) => None,
            Err(failure @ Failure::Disagrees(_)) => Some(failure.to_string()),
            Err(failure) => return Err(failure),
        };
        if let Some(disk) = &self.disk_cache {
            disk.put(key, Duration::MAX, || Some(fault.clone().unwrap_or_default().into_bytes()));
        }
        Ok(fault)
    }
}

/// The command and JAX have no `tracing` subscriber, and their users must learn why a program is slow.
pub(crate) fn warn(message: &str) {
    if tracing::enabled!(tracing::Level::WARN) {
        tracing::warn!("{message}");
    } else {
        eprintln!("warning: xlava: {message}");
    }
}
