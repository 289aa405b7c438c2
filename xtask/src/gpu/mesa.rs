//! Mesa's drivers for GPUs, with its stand-ins for their kernel drivers: devices open and pipelines compile, but
//! nothing runs.
//!
//! They are Debian 13's packages, unpacked into the user's cache with all their libraries. Nothing is installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::install::cache;
use crate::process::{Checked, files};

const SYSTEM_SOURCES: &str = "/etc/apt/sources.list.d/debian.sources";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
const RELEASE: &str = "trixie";
const BACKPORTS: &str = "trixie-backports";
const PACKAGES: [&str; 2] = ["mesa-drm-shim", "mesa-vulkan-drivers"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Chip {
    Rdna2,
    Rdna3,
    Rdna4,
    Ampere,
    AppleM1,
}

impl Chip {
    pub(super) fn is_amd(self) -> bool {
        matches!(self, Self::Rdna2 | Self::Rdna3 | Self::Rdna4)
    }

    /// The Vulkan driver, and the kernel driver that a shim stands in for.
    fn drivers(self) -> (&'static str, &'static str) {
        match self {
            Self::Rdna2 | Self::Rdna3 | Self::Rdna4 => ("radeon", "amdgpu"),
            Self::Ampere => ("nouveau", "nouveau"),
            Self::AppleM1 => ("asahi", "asahi"),
        }
    }

    fn variables(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Rdna2 => &[("AMDGPU_GPU_ID", "navi21")],
            Self::Rdna3 => &[("AMDGPU_GPU_ID", "navi31")],
            Self::Rdna4 => &[("AMDGPU_GPU_ID", "gfx1201")],
            Self::Ampere => &[("NOUVEAU_CHIPSET", "172"), ("NVK_I_WANT_A_BROKEN_VULKAN_DRIVER", "1")],
            Self::AppleM1 => &[],
        }
    }
}

pub(super) struct Mesa {
    root: PathBuf,
}

impl Mesa {
    /// Downloads the drivers if need be. The error says why they cannot be had.
    pub(super) fn get() -> Result<Self> {
        ensure!(cfg!(all(target_os = "linux", target_arch = "x86_64")), "they are fetched only for Linux on x86-64");
        let root = cache()?.join("mesa-for-gpus");
        if !root.exists() {
            download(&root)?;
        }
        Ok(Self { root })
    }

    /// Runs `program` with the chip as its only device, and on the drivers' own C library.
    pub(super) fn command(&self, chip: Chip, program: &Path) -> Command {
        let libraries = self.root.join("usr/lib/x86_64-linux-gnu");
        let (driver, kernel_driver) = chip.drivers();
        let mut command = Command::new(libraries.join("ld-linux-x86-64.so.2"));
        command.arg("--library-path").arg(&libraries);
        command.arg("--preload").arg(libraries.join(format!("lib{kernel_driver}_noop_drm_shim.so")));
        command.arg(program);
        command.env("VK_DRIVER_FILES", self.root.join(format!("usr/share/vulkan/icd.d/{driver}_icd.json")));
        command.env_remove("VK_ICD_FILENAMES").env_remove("XLAVA_VALIDATION");
        command.env("VK_LOADER_LAYERS_DISABLE", "~implicit~").env("MESA_SHADER_CACHE_DISABLE", "true");
        command.envs(chip.variables().iter().copied());
        command
    }
}

/// `root` appears by a rename, so an interrupted download leaves no half of it.
fn download(root: &Path) -> Result<()> {
    let sources = fs::read_to_string(SYSTEM_SOURCES).with_context(|| format!("cannot read {SYSTEM_SOURCES}"))?;
    let mirror = sources.lines().find_map(|line| line.strip_prefix("URIs:")?.split_whitespace().next());
    let mirror = mirror.with_context(|| format!("{SYSTEM_SOURCES} names no mirror"))?;
    eprintln!("Unpacking Mesa's drivers for GPUs: Debian's {}, into {}", PACKAGES.join(" and "), root.display());

    let work = root.with_extension(std::process::id().to_string());
    let outcome = unpack(mirror, &work).and_then(|unpacked| Ok(fs::rename(unpacked, root)?));
    fs::remove_dir_all(&work)?;
    outcome
}

fn unpack(mirror: &str, work: &Path) -> Result<PathBuf> {
    for folder in ["lists/partial", "archives/partial"] {
        fs::create_dir_all(work.join(folder))?;
    }
    let sources = [RELEASE, BACKPORTS].map(|suite| format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n"));
    fs::write(work.join("sources.list"), sources.concat())?;
    // With nothing listed as installed, apt fetches every library that the drivers need.
    fs::write(work.join("status"), "")?;
    apt(work)?.arg("update").read()?;
    let download_only =
        ["install", "--yes", "--download-only", "--no-install-recommends", "--target-release", BACKPORTS];
    apt(work)?.args(download_only).args(PACKAGES).read()?;

    let unpacked = work.join("unpacked");
    for package in files(work.join("archives"), "deb")? {
        Command::new("dpkg").arg("--extract").arg(package).arg(&unpacked).read()?;
    }
    Ok(unpacked)
}

/// An `apt-get` that keeps all its state in `work`.
fn apt(work: &Path) -> Result<Command> {
    let user = Command::new("id").arg("-un").read()?;
    let work = work.display();
    let mut apt = Command::new("apt-get");
    apt.args([
        "-qq".into(),
        format!("-oDir::Etc::SourceList={work}/sources.list"),
        "-oDir::Etc::SourceParts=/dev/null".into(),
        format!("-oDir::Cache={work}"),
        format!("-oDir::State::Lists={work}/lists"),
        format!("-oDir::State::Status={work}/status"),
        format!("-oAPT::Sandbox::User={}", user.trim()),
    ]);
    Ok(apt)
}
