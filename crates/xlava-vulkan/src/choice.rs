//! Ranking and choosing devices, as pure functions.

use std::fmt;

use xlava_target::MatrixUnits;

use crate::{Error, Result};

/// What sort of hardware a device is, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A GPU with its own memory.
    Discrete,
    /// A GPU that shares the host's memory.
    Integrated,
    /// A virtual machine's share of a GPU.
    Virtual,
    /// The driver does not say.
    Other,
    /// A driver that runs on the CPU.
    Software,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            DeviceKind::Discrete => "discrete GPU",
            DeviceKind::Integrated => "integrated GPU",
            DeviceKind::Virtual => "virtual GPU",
            DeviceKind::Other => "accelerator",
            DeviceKind::Software => "software driver, runs on the CPU",
        })
    }
}

/// One entry of [`devices`](crate::devices).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The position in the list, which is sorted best first.
    pub index: usize,
    /// The name that the driver gives it.
    pub name: String,
    /// What sort of hardware it is.
    pub kind: DeviceKind,
    /// The driver's name and version.
    pub driver: String,
    /// The major and minor version of Vulkan.
    pub api_version: (u32, u32),
    /// The size of its largest heap of device memory.
    pub memory_bytes: u64,
    /// The forms of cooperative matrices that it has, of those that kernels can use.
    pub matrices: MatrixUnits,
    /// What it lacks of the floor. It can be opened only if this is empty.
    pub missing: Vec<String>,
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} ({})", self.index, self.name, self.kind)?;
        if !self.missing.is_empty() {
            write!(f, ", unusable without {}", self.missing.join(", "))?;
        }
        Ok(())
    }
}

impl DeviceInfo {
    /// Sorts usable devices first, then by kind, then larger first.
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        (!self.missing.is_empty(), self.kind, std::cmp::Reverse(self.memory_bytes))
    }
}

/// Which device to open. From text, a number is an index and anything else a name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selector {
    /// The first of the list.
    #[default]
    Best,
    /// The one with this [`DeviceInfo::index`].
    Index(usize),
    /// The best one whose name or driver contains this, in any case.
    Name(String),
}

impl From<usize> for Selector {
    fn from(index: usize) -> Self {
        Selector::Index(index)
    }
}

impl From<&str> for Selector {
    fn from(text: &str) -> Self {
        text.parse().map_or_else(|_| Selector::Name(text.into()), Selector::Index)
    }
}

impl Selector {
    /// The device that this selects from a ranked list, if it is usable.
    pub(crate) fn choose<'a>(&self, devices: &'a [DeviceInfo]) -> Result<&'a DeviceInfo> {
        let (found, wanted) = match self {
            Selector::Best => (devices.first(), "at all".into()),
            Selector::Index(index) => (devices.get(*index), format!("with index {index}")),
            Selector::Name(name) => {
                let contains = |text: &str| text.to_lowercase().contains(&name.to_lowercase());
                (devices.iter().find(|it| contains(&it.name) || contains(&it.driver)), format!("named `{name}`"))
            }
        };
        match found {
            Some(device) if device.missing.is_empty() => Ok(device),
            Some(device) => Err(Error::Unsupported { device: device.name.clone(), missing: device.missing.clone() }),
            None => Err(Error::NoSuchDevice { wanted, available: devices.iter().map(ToString::to_string).collect() }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn laptop() -> Vec<DeviceInfo> {
        let device = |name: &str, kind, gib: u64, missing: &[&str]| DeviceInfo {
            index: 0,
            name: name.into(),
            kind,
            driver: "Mesa".into(),
            api_version: (1, 3),
            memory_bytes: gib << 30,
            matrices: MatrixUnits::default(),
            missing: missing.iter().map(ToString::to_string).collect(),
        };
        let mut devices = vec![
            device("llvmpipe", DeviceKind::Software, 64, &[]),
            device("Old Radeon", DeviceKind::Discrete, 32, &["bufferDeviceAddress"]),
            device("Iris", DeviceKind::Integrated, 16, &[]),
            device("GeForce 4060", DeviceKind::Discrete, 8, &[]),
            device("GeForce 4090", DeviceKind::Discrete, 24, &[]),
        ];
        devices.sort_by_key(DeviceInfo::rank);
        devices.iter_mut().enumerate().for_each(|(index, device)| device.index = index);
        devices
    }

    fn choose(selector: impl Into<Selector>) -> Result<String, String> {
        selector.into().choose(&laptop()).map(|device| device.name.clone()).map_err(|error| error.to_string())
    }

    #[test]
    fn discrete_comes_first_and_unusable_last() {
        let names: Vec<_> = laptop().into_iter().map(|device| device.name).collect();
        assert_eq!(names, ["GeForce 4090", "GeForce 4060", "Iris", "llvmpipe", "Old Radeon"]);
        assert_eq!(choose(Selector::Best).unwrap(), "GeForce 4090");
    }

    #[test]
    fn text_is_an_index_or_part_of_a_name() {
        assert_eq!(choose("2").unwrap(), "Iris");
        assert_eq!(choose("LLVM").unwrap(), "llvmpipe");
        assert_eq!(choose("geforce").unwrap(), "GeForce 4090");
    }

    #[test]
    fn refusals_say_what_to_do() {
        assert_eq!(choose("radeon").unwrap_err(), "Old Radeon lacks bufferDeviceAddress");
        let unknown = choose("7").unwrap_err();
        assert!(unknown.contains("index 7") && unknown.contains("3: llvmpipe (software driver"), "{unknown}");
    }
}
