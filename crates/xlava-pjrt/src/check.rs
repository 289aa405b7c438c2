//! `python -m xlava check`
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::io::{self, Write};

use xlava::check::Options;
use xlava::{Client, ClientOptions, DeviceOptions};

use crate::error::{Error, Result};

/// Checks a device, and prints the report. Returns the exit status. An empty `device` is the best one.
///
/// # Safety
/// `device` and `only` must be C strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xlava_check(device: *const c_char, only: *const c_char, json: bool, verbose: bool) -> i32 {
    // SAFETY: the caller gives C strings.
    let [device, only] = [device, only].map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy());
    let mut options = Options::default().only(only);
    if verbose {
        options = options.on_step(|step| eprintln!("{step}"));
    }
    match Error::catch(|| check(&device, &options, json)) {
        Ok(passed) => i32::from(!passed),
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {}", error.message);
            1
        }
    }
}

fn check(device: &str, options: &Options, json: bool) -> Result<bool> {
    let mut device_options = DeviceOptions::default();
    if !device.is_empty() {
        device_options = device_options.device(device);
    }
    let client = Client::with_options(&ClientOptions::default().device(device_options).disk_cache(None))?;
    let report = client.check(options)?;
    let text = if json { report.to_json() } else { report.to_string() };
    // A reader that stops early does not change the verdict.
    let _ = writeln!(io::stdout(), "{text}");
    Ok(report.passed())
}
