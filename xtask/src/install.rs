//! Finding a tool or a driver, and installing it when it is missing.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use crate::process::{Checked, which};

/// A file that comes in a package.
pub(crate) struct Need {
    /// What to call it in messages.
    pub(crate) name: &'static str,
    pub(crate) place: Place,
    /// Its packages in conda-forge, if it has any. They are installed into a folder that is named after the first.
    pub(crate) conda: &'static [&'static str],
    /// Its package for each of [`MANAGERS`], or "".
    pub(crate) distribution: [&'static str; 3],
    /// What to tell a user who has none of those.
    pub(crate) otherwise: &'static str,
}

/// Where a package puts the file.
pub(crate) enum Place {
    /// A program of this name.
    Program(&'static str),
    /// One of these paths below an installation prefix, where `{arch}` is the processor's name.
    Files(&'static [&'static str]),
}

/// Each package manager, with the commands that install a package named after the last.
const MANAGERS: [(&str, &[&str]); 3] = [
    ("apt-get", &["apt-get update -qq", "apt-get install -qq -y --no-install-recommends"]),
    ("dnf", &["dnf install -y"]),
    ("pacman", &["pacman -S --noconfirm --needed"]),
];

/// The folder for what is installed without the system's package manager.
pub(crate) fn cache() -> Result<PathBuf> {
    let base = std::env::var_os("XDG_CACHE_HOME").filter(|base| !base.is_empty()).map(PathBuf::from);
    let base = base.or_else(|| Some(std::env::home_dir()?.join(".cache"))).context("there is no home folder")?;
    Ok(base.join("xlava").join("tools"))
}

impl Need {
    /// The file's path, after installing it if need be. conda-forge's build is preferred even to one that the system
    /// already has: distributions lag by years, and everyone then tests with the same versions.
    pub(crate) fn get(&self) -> Result<PathBuf> {
        if !self.conda.is_empty() {
            match self.get_with_conda() {
                Ok(path) => return Ok(path),
                Err(error) if which("micromamba").is_some() => {
                    eprintln!("warning: {error:#}\nTrying the distribution instead.");
                }
                Err(_) => {}
            }
        }
        if let Some(path) = self.on_system() {
            return Ok(path);
        }
        self.install_with_distribution()?;
        self.on_system().with_context(|| format!("{} is still missing after its package was installed", self.name))
    }

    /// The system's own copy, if it has one.
    pub(crate) fn on_system(&self) -> Option<PathBuf> {
        match self.place {
            Place::Program(name) => which(name),
            Place::Files(_) => ["/usr/local", "/usr", "/opt"].iter().find_map(|prefix| self.below(Path::new(prefix))),
        }
    }

    fn below(&self, prefix: &Path) -> Option<PathBuf> {
        let candidates = match self.place {
            Place::Program(name) => vec![format!("bin/{name}")],
            Place::Files(paths) => paths.iter().map(|path| path.replace("{arch}", std::env::consts::ARCH)).collect(),
        };
        candidates.iter().map(|path| prefix.join(path)).find(|path| path.is_file())
    }

    /// The path of conda-forge's build, after installing it if need be.
    pub(crate) fn get_with_conda(&self) -> Result<PathBuf> {
        let first = self.conda.first().with_context(|| format!("conda-forge does not have {}", self.name))?;
        let prefix = cache()?.join(first.replace('=', "-"));
        if let Some(path) = self.below(&prefix) {
            return Ok(path);
        }
        let micromamba = which("micromamba").context("micromamba is not on the PATH")?;
        let packages = self.conda.join(", ");
        eprintln!("Installing {}: conda-forge's {packages}, into {}", self.name, prefix.display());
        // Whatever is there is the remains of an interrupted attempt.
        if prefix.exists() {
            std::fs::remove_dir_all(&prefix)?;
        }
        let create = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"];
        Command::new(micromamba).args(create).args(self.conda).arg("--prefix").arg(&prefix).read()?;
        self.below(&prefix).with_context(|| format!("conda-forge's {packages} does not hold {}", self.name))
    }

    fn install_with_distribution(&self) -> Result<()> {
        let mut managers = MANAGERS.iter().zip(self.distribution);
        let Some(((_, commands), package)) =
            managers.find(|(it, package)| !package.is_empty() && which(it.0).is_some())
        else {
            bail!("{} is missing. {}", self.name, self.otherwise);
        };
        let script = format!("{} {package}", commands.join(" && "));
        eprintln!("Installing {}: the distribution's {package}", self.name);
        let is_root = Command::new("id").arg("-u").read().is_ok_and(|id| id.trim() == "0");
        // `sudo -n` works only where no password is needed: a build script has no business asking for one.
        let shell: &[&str] = if is_root { &["sh"] } else { &["sudo", "-n", "sh"] };
        let mut command = Command::new(shell[0]);
        command.args(&shell[1..]).args(["-c", &script]).env("DEBIAN_FRONTEND", "noninteractive").stdin(Stdio::null());
        if let Err(error) = command.read() {
            bail!("{error:#}\n{} is missing. Run this, then try again:\n\n    sudo sh -c '{script}'", self.name);
        }
        Ok(())
    }
}
