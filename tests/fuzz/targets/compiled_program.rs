//! Compiled programs. What loads must be written as a file that loads too.
#![no_main]

use xlava_program::Program;
use xlava_target::Target;

/// The magic number and the version, which the checksum and the length follow.
const START: usize = 12;
const HEADER: usize = START + 4 + 8;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Program::from_bytes(bytes);
    // Mending the header lets a change reach the reader and the validator.
    let Some(payload) = bytes.get(HEADER..) else { return };
    let (checksum, length) = (crc32fast::hash(payload).to_le_bytes(), (payload.len() as u64).to_le_bytes());
    if let Ok(mut program) = Program::from_bytes(&[&bytes[..START], &checksum, &length, payload].concat()) {
        assert!(!program.to_string().is_empty());
        // These read the kernels' SPIR-V.
        let device = Target::named("nvidia").expect("a named target");
        let _ = program.missing_from(&device);
        program.adapt_to(&device);
        Program::from_bytes(&program.to_bytes()).expect("a written program loads");
    }
});
