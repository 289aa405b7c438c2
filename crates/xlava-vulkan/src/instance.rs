//! The loader and the instance, which lasts as long as the process.

use std::ffi::CStr;
use std::sync::Arc;

use ash::{ext, khr, vk};
use parking_lot::Mutex;

use crate::physical::Physical;
use crate::validation::Findings;
use crate::{Error, Result};

const VALIDATION_LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

/// Where Homebrew and the Vulkan SDK put the loader, and macOS does not look by itself.
const UNSEARCHED_LOADERS: &[&str] = if cfg!(target_os = "macos") {
    &["/opt/homebrew/lib/libvulkan.1.dylib", "/usr/local/lib/libvulkan.1.dylib"]
} else {
    &[]
};

/// NVIDIA's driver gives wrong lane numbers once about eleven instances have come and gone, so this one stays.
static SHARED: Mutex<Option<Arc<Instance>>> = Mutex::new(None);

/// Held while an instance or a device is made or destroyed, which not every driver survives on two threads at once.
pub(crate) static LIFECYCLE: Mutex<()> = Mutex::new(());

pub(crate) struct Instance {
    pub(crate) raw: ash::Instance,
    messenger: Option<(ext::debug_utils::Instance, vk::DebugUtilsMessengerEXT)>,
    /// Behind a pointer so that it stays where the messenger expects it.
    pub(crate) findings: Arc<Findings>,
    /// Keeps the loader in memory.
    entry: ash::Entry,
}

pub(crate) fn has_extension(list: &[vk::ExtensionProperties], name: &CStr) -> bool {
    list.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name))
}

fn loader() -> Result<ash::Entry> {
    // SAFETY: this loads the system's Vulkan loader, which has to be trusted like any system library.
    let found = unsafe {
        ash::Entry::load()
            .or_else(|error| UNSEARCHED_LOADERS.iter().find_map(|path| ash::Entry::load_from(path).ok()).ok_or(error))
    };
    found.map_err(|error| Error::NoDriver { reason: error.to_string() })
}

impl Instance {
    /// The process's instance, or with `validation` a new one, since the layer's findings belong to an instance.
    pub(crate) fn get(validation: bool) -> Result<Arc<Self>> {
        if validation {
            return Self::new(true).map(Arc::new);
        }
        let mut shared = SHARED.lock();
        match &*shared {
            Some(instance) => Ok(instance.clone()),
            None => Ok(shared.insert(Arc::new(Self::new(false)?)).clone()),
        }
    }

    fn new(validation: bool) -> Result<Self> {
        let entry = loader()?;
        // SAFETY: enumeration has no preconditions.
        let available = unsafe { entry.enumerate_instance_extension_properties(None) }
            .map_err(|result| Error::driver("vkEnumerateInstanceExtensionProperties", result))?;

        let application = vk::ApplicationInfo::default().engine_name(c"xlava").api_version(vk::API_VERSION_1_2);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        let (mut layers, mut extensions) = (Vec::new(), Vec::new());
        // MoltenVK is listed only on request.
        if has_extension(&available, khr::portability_enumeration::NAME) {
            extensions.push(khr::portability_enumeration::NAME.as_ptr());
            info = info.flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
        }
        let findings = Arc::<Findings>::default();
        let mut messenger = findings.messenger();
        let mut checks = vk::ValidationFeaturesEXT::default()
            .enabled_validation_features(&[vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION]);
        if validation {
            layers.push(VALIDATION_LAYER.as_ptr());
            extensions.extend([ext::debug_utils::NAME.as_ptr(), ext::validation_features::NAME.as_ptr()]);
            info = info.push_next(&mut messenger).push_next(&mut checks);
        }
        let info = info.enabled_layer_names(&layers).enabled_extension_names(&extensions);

        let lifecycle = LIFECYCLE.lock();
        // SAFETY: everything that `info` points at outlives the call, and `findings` the instance.
        let created = unsafe { entry.create_instance(&info, None) };
        drop(lifecycle);
        let raw = created.map_err(|result| match result {
            vk::Result::ERROR_LAYER_NOT_PRESENT if validation => Error::NoValidationLayer,
            vk::Result::ERROR_INCOMPATIBLE_DRIVER => Error::NoDriver { reason: "the loader has none to use".into() },
            _ => Error::driver("vkCreateInstance", result),
        })?;
        let mut instance = Self { raw, messenger: None, findings, entry };
        if validation {
            let utils = ext::debug_utils::Instance::new(&instance.entry, &instance.raw);
            // SAFETY: the extension is enabled, and `findings` outlives the messenger.
            let messenger = unsafe { utils.create_debug_utils_messenger(&instance.findings.messenger(), None) }
                .map_err(|result| Error::driver("vkCreateDebugUtilsMessengerEXT", result))?;
            instance.messenger = Some((utils, messenger));
        }
        Ok(instance)
    }

    /// Every device, best first.
    pub(crate) fn physical_devices(&self) -> Result<Vec<Physical>> {
        // Drivers set their devices up when they are first listed.
        let _lifecycle = LIFECYCLE.lock();
        // SAFETY: the instance is alive.
        let handles = match unsafe { self.raw.enumerate_physical_devices() } {
            // Drivers are installed, but none has found its hardware.
            Err(vk::Result::ERROR_INITIALIZATION_FAILED) => Vec::new(),
            other => other.map_err(|result| Error::driver("vkEnumeratePhysicalDevices", result))?,
        };
        if handles.is_empty() {
            return Err(Error::NoDriver { reason: "the loader lists no device".into() });
        }
        let mut devices: Vec<_> =
            handles.into_iter().map(|handle| Physical::query(&self.entry, &self.raw, handle)).collect();
        devices.sort_by_key(|device| device.info.rank());
        devices.iter_mut().enumerate().for_each(|(index, device)| device.info.index = index);
        Ok(devices)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        let _lifecycle = LIFECYCLE.lock();
        // SAFETY: a context holds its instance and destroys its device first.
        unsafe {
            if let Some((utils, messenger)) = &self.messenger {
                utils.destroy_debug_utils_messenger(*messenger, None);
            }
            self.raw.destroy_instance(None);
        }
    }
}
