//! Handing kernels to the driver.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::thread;

use parking_lot::Mutex;
use xlava_program::Kernel;
use xlava_vulkan::{Device, Pipeline, PipelineCache};

use crate::{Error, LoadOptions, Result};

pub(crate) fn one(device: &Device, kernel: &Kernel, cache: Option<&PipelineCache>) -> Result<Pipeline> {
    let missing = kernel.features.missing_from(&device.target().features);
    if !missing.is_empty() {
        let (kernel, device) = (kernel.name.clone(), device.info().name.clone());
        return Err(Error::MissingFeatures { kernel, device, missing });
    }
    let spirv = bytemuck::cast_slice(&kernel.spirv);
    Ok(match cache {
        Some(cache) => Pipeline::from_trusted_spirv_cached(cache, spirv, kernel.subgroup_size)?,
        None => Pipeline::from_trusted_spirv(device, spirv, kernel.subgroup_size)?,
    })
}

/// The pipelines of the programs that are loaded, by their kernels without names. A function, its gradient and its
/// batched form have many in common.
#[derive(Default)]
pub(crate) struct Pipelines(Mutex<HashMap<Kernel, Weak<Pipeline>>>);

impl Pipelines {
    fn shared(&self, device: &Device, kernel: &Kernel, cache: Option<&PipelineCache>) -> Result<Arc<Pipeline>> {
        let mut nameless = kernel.clone();
        nameless.name.clear();
        if let Some(pipeline) = self.0.lock().get(&nameless).and_then(Weak::upgrade) {
            return Ok(pipeline);
        }
        let pipeline = Arc::new(one(device, kernel, cache)?);
        let mut known = self.0.lock();
        if known.len() == known.capacity() {
            known.retain(|_, pipeline| pipeline.strong_count() > 0);
        }
        known.insert(nameless, Arc::downgrade(&pipeline));
        Ok(pipeline)
    }

    /// GPU drivers compile here, which takes longer than all else in loading, so it is spread over the cores.
    pub(crate) fn all(
        &self,
        device: &Device,
        kernels: &[Kernel],
        options: LoadOptions<'_>,
    ) -> Result<Vec<Arc<Pipeline>>> {
        let done = AtomicUsize::new(0);
        let report = |_: &Arc<Pipeline>| {
            let done = done.fetch_add(1, Ordering::Relaxed) + 1;
            options.progress.iter().for_each(|progress| progress(done, kernels.len()));
        };
        let build = |kernels: &[Kernel]| -> Result<Vec<_>> {
            kernels.iter().map(|kernel| self.shared(device, kernel, options.cache).inspect(report)).collect()
        };
        if kernels.len() < 4 {
            return build(kernels);
        }
        let share = kernels.len().div_ceil(thread::available_parallelism().map_or(1, usize::from));
        thread::scope(|scope| {
            let workers: Vec<_> = kernels.chunks(share).map(|kernels| scope.spawn(move || build(kernels))).collect();
            let parts =
                workers.into_iter().map(|worker| worker.join().unwrap_or_else(|it| std::panic::resume_unwind(it)));
            Ok(parts.collect::<Result<Vec<_>>>()?.concat())
        })
    }
}
