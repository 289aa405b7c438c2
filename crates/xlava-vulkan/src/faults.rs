//! Failures of the driver, made to order.

use std::fmt;
use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk;

/// A way for a call into the driver to fail. See [`Options::inject_faults`](crate::Options::inject_faults).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// `VK_ERROR_OUT_OF_DEVICE_MEMORY`
    OutOfMemory,
    /// `VK_ERROR_DEVICE_LOST`
    DeviceLost,
}

/// Gives the result of a call, by its name, or `Ok` to leave that to the driver.
type Plan = dyn Fn(&str) -> VkResult<()> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Faults(pub(crate) Arc<Plan>);

impl Faults {
    pub(crate) fn new(plan: impl Fn(&str) -> Option<Fault> + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |call| match plan(call) {
            None => Ok(()),
            Some(Fault::OutOfMemory) => Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY),
            Some(Fault::DeviceLost) => Err(vk::Result::ERROR_DEVICE_LOST),
        }))
    }
}

impl fmt::Debug for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Faults")
    }
}
