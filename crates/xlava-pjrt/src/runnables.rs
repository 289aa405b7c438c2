//! A program as it is loaded on each device that it has run on.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use xlava::{Executable, Module};

use crate::device::Device;
use crate::error::Result;

/// What a program was compiled from.
pub(crate) struct Source {
    pub(crate) module: Module,
    pub(crate) options: xlava::compiler::Options,
}

pub(crate) struct Runnables {
    /// On the device that it was compiled for.
    first: Arc<Executable>,
    /// Kept for a portable program, since an unlike device needs other kernels. A deserialised one has none.
    source: Option<Source>,
    by_device: Mutex<HashMap<i32, Arc<Executable>>>,
}

impl Runnables {
    pub(crate) fn new(device: &Device, first: Arc<Executable>, source: Option<Source>) -> Self {
        Self { by_device: Mutex::new([(device.id, first.clone())].into()), first, source }
    }

    pub(crate) fn on(&self, device: &Device) -> Result<Arc<Executable>> {
        if let Some(runnable) = self.by_device.lock().get(&device.id) {
            return Ok(runnable.clone());
        }
        let client = device.client()?;
        let is_alike = client.executor().device().target() == self.first.executor().device().target();
        let runnable = match &self.source {
            Some(Source { module, options }) if !is_alike => client.compile_with(module, options)?,
            _ => client.load(xlava::Program::clone(self.first.program()))?.into(),
        };
        Ok(self.by_device.lock().entry(device.id).or_insert(runnable).clone())
    }
}
