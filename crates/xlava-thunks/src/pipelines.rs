//! Handing kernels to the driver.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};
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
        // Each worker takes the largest kernel that is left, so that all finish at about the same time.
        let mut waiting = Vec::from_iter(0..kernels.len());
        waiting.sort_by_key(|&number| kernels[number].spirv.len());
        let waiting = Mutex::new(waiting);
        let next = || waiting.lock().pop();
        let built = Vec::from_iter(kernels.iter().map(|_| OnceLock::new()));
        let work = || {
            while let Some(number) = next() {
                built[number].get_or_init(|| self.shared(device, &kernels[number], options.cache).inspect(report));
            }
        };
        thread::scope(|scope| {
            for _ in 1..workers(kernels.len()) {
                scope.spawn(work);
            }
            work();
        });
        built.into_iter().map(|pipeline| pipeline.into_inner().expect("the workers took every kernel")).collect()
    }
}

fn workers(kernels: usize) -> usize {
    // Counting the cores reads files, which an eager op with its one kernel should not wait for.
    if kernels <= 1 { 1 } else { thread::available_parallelism().map_or(1, usize::from).min(kernels) }
}
