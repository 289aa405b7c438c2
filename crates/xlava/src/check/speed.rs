//! Measures a device, through the kernels that the compiler gives any program.

use std::time::{Duration, Instant};

use xlava_compiler::Options;

use crate::{Argument, Buffer, Client, Code, Executable, Module, Result, RunOptions, Target};

/// A problem grows until one run takes this long, which hides the cost of starting it and stays far from a watchdog.
const LONG_ENOUGH: Duration = Duration::from_millis(20);
/// A program is timed for this long, and at least [`FEWEST_RUNS`] times. The quickest run counts.
const PATIENCE: Duration = Duration::from_millis(200);
const FEWEST_RUNS: usize = 3;
/// The sides of square arrays. The last of each is far larger than a GPU's caches.
const COPY_SIDES: [usize; 4] = [1024, 2048, 4096, 8192];
const GEMM_SIDES: [usize; 5] = [256, 512, 1024, 2048, 4096];
/// Dispatches in the chain that shows the cost of one.
const CHAIN_LENGTH: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(super) enum Benchmark {
    Bandwidth,
    GemmF32,
    GemmF16,
    Dispatch,
    RoundTrip,
}

#[derive(Clone, Debug)]
pub(super) struct Measurement {
    pub name: &'static str,
    pub value: f64,
    pub unit: &'static str,
    /// What was run.
    pub problem: String,
}

impl Benchmark {
    pub(super) const ALL: [Self; 5] = [Self::Bandwidth, Self::GemmF32, Self::GemmF16, Self::Dispatch, Self::RoundTrip];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Bandwidth => "speed/bandwidth",
            Self::GemmF32 => "speed/f32",
            Self::GemmF16 => "speed/matrix",
            Self::Dispatch => "speed/dispatch",
            Self::RoundTrip => "speed/round_trip",
        }
    }

    pub(super) fn measure(self, client: &Client, target: &Target) -> Result<Measurement> {
        let bench = Bench { client, target };
        let (value, unit, problem) = match self {
            Self::Bandwidth => bench.bandwidth()?,
            Self::GemmF32 => bench.gemm("f32")?,
            Self::GemmF16 => bench.gemm("f16")?,
            Self::Dispatch => bench.dispatch()?,
            Self::RoundTrip => bench.round_trip()?,
        };
        Ok(Measurement { name: self.name(), value, unit, problem })
    }
}

/// A value, its unit and the problem.
type Figure = (f64, &'static str, String);

struct Timing {
    side: usize,
    time: Duration,
    uses_matrices: bool,
}

struct Bench<'a> {
    client: &'a Client,
    target: &'a Target,
}

impl Bench<'_> {
    fn bandwidth(&self) -> Result<Figure> {
        let Timing { side, time, .. } = self.time_growing(&COPY_SIDES, "f32", "negate(x)")?;
        let bytes = side * side * size_of::<f32>();
        let gigabytes_moved = 2.0 * bytes as f64 / 1e9;
        Ok((gigabytes_moved / time.as_secs_f64(), "GB/s", format!("{} MiB read and written", bytes >> 20)))
    }

    fn gemm(&self, ty: &str) -> Result<Figure> {
        let product = "dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}";
        let Timing { side, time, uses_matrices } = self.time_growing(&GEMM_SIDES, ty, product)?;
        let gigaflop = 2.0 * (side as f64).powi(3) / 1e9;
        let means = if uses_matrices { "on cooperative matrices" } else { "without cooperative matrices" };
        Ok((gigaflop / time.as_secs_f64(), "GFLOP/s", format!("{ty} GEMM of {side}x{side}x{side}, {means}")))
    }

    fn dispatch(&self) -> Result<Figure> {
        let further = self.time_chain(CHAIN_LENGTH)?.saturating_sub(self.time_chain(1)?);
        let microseconds = further.as_secs_f64() * 1e6 / (CHAIN_LENGTH - 1) as f64;
        Ok((microseconds, "us", format!("each of {CHAIN_LENGTH} kernels that wait for one another")))
    }

    fn round_trip(&self) -> Result<Figure> {
        Ok((self.time_chain(1)?.as_secs_f64() * 1e6, "us", "starting one kernel and waiting for it".to_owned()))
    }

    /// Times `op` on the first of the sizes that takes long enough, or on the last that fits in memory.
    fn time_growing(&self, sides: &[usize], ty: &str, op: &str) -> Result<Timing> {
        let mut timing = self.time_square(sides[0], ty, op)?;
        for &side in &sides[1..] {
            if timing.time >= LONG_ENOUGH {
                break;
            }
            match self.time_square(side, ty, op) {
                Err(error) if error.code() == Code::ResourceExhausted => break,
                larger => timing = larger?,
            }
        }
        Ok(timing)
    }

    fn time_square(&self, side: usize, ty: &str, op: &str) -> Result<Timing> {
        let shape = format!("{ty}[{side},{side}]");
        let argument = self.varied_square(side, ty)?;
        let executable = self.load(&format!("x = {shape} parameter(0)  ROOT y = {shape} {op}"), &Options::default())?;
        let uses_matrices = executable.program().features().matrices.iter().next().is_some();
        Ok(Timing { side, time: quickest_run(&executable, &argument)?, uses_matrices })
    }

    fn time_chain(&self, length: usize) -> Result<Duration> {
        let links = String::from_iter((0..length).map(|at| format!("x{} = negate(x{at})\n", at + 1)));
        // Each op is then a dispatch.
        let mut unfused = Options::default();
        unfused.optimize = false;
        let executable = self.load(&format!("x0 = f32[4] parameter(0)\n{links}"), &unfused)?;
        quickest_run(&executable, &self.client.upload_slice([4], &[1f32; 4])?)
    }

    /// Made on the device, which is quicker. Zeros would flatter a GPU, which draws less power for them.
    fn varied_square(&self, side: usize, ty: &str) -> Result<Buffer> {
        let elements = side * side;
        let body = format!(
            "position = f32[{elements}] iota(), iota_dimension=0
             wave = sine(position)
             flat = {ty}[{elements}] convert(wave)
             ROOT array = {ty}[{side},{side}] reshape(flat)"
        );
        let run = self.load(&body, &Options::default())?.execute([] as [Buffer; 0], &RunOptions::default())?;
        run.wait()?;
        Ok(run.results()[0].clone())
    }

    fn load(&self, body: &str, options: &Options) -> Result<Executable> {
        let module = Module::parse(&format!("ENTRY speed {{ {body} }}"))?;
        let program = xlava_compiler::compile(&module, self.target, options)?;
        Ok(self.client.executor().load(program)?)
    }
}

fn quickest_run(executable: &Executable, argument: &Buffer) -> Result<Duration> {
    let time_one = || -> Result<Duration> {
        let start = Instant::now();
        executable.execute([Argument::from(argument)], &RunOptions::default())?.wait()?;
        Ok(start.elapsed())
    };
    // Some drivers compile at the first dispatch.
    let mut quickest = time_one()?;
    let (start, mut runs) = (Instant::now(), 0);
    while runs < FEWEST_RUNS || start.elapsed() < PATIENCE {
        quickest = quickest.min(time_one()?);
        runs += 1;
    }
    Ok(quickest)
}
