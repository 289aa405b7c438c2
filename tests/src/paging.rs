//! Arrays that are larger than one allocation. [`programs`](crate::programs) runs every op on them.

use anyhow::{Context, Result, anyhow, ensure};
use libtest_mimic::Trial;
use xlava_compiler::{Options, compile};
use xlava_eval::Value;
use xlava_executor::{Argument, CustomCall, Device, DeviceOptions, Executor, Launch, RunOptions};
use xlava_hlo::Module;
use xlava_program::{Kernel, Program};
use xlava_shape::{ArrayShape, Code, ElementType, Literal};
use xlava_target::Target;

use crate::device::{self, Variant};
use crate::trial;

/// Each page has guards, which take time to set and to check.
const MOST_PAGES: u64 = 64;
const LOW_LIMIT: u64 = 1024;

/// An argument, a temporary and a result, all above [`LOW_LIMIT`].
const REVERSED: &str = "ENTRY main {
    x = s32[1000] parameter(0)  line = s32[1000] iota(), iota_dimension=0  sum = add(x, line)
    stored = opt-barrier(sum)  backwards = reverse(stored), dimensions={0}  ROOT y = subtract(backwards, stored)
}";

pub(crate) fn trials() -> Vec<Trial> {
    vec![
        trial("paging::a_program_runs_where_the_limit_is_higher_but_not_lower", other_limits),
        trial("paging::smaller_arrays_compile_as_if_there_were_none", no_cost_below_the_limit),
        trial("paging::custom_calls_take_pages_or_say_so", custom_calls),
        trial("paging::swapped_out_and_back", swapping),
        // It needs 11 GB of memory: `cargo test -p xlava-tests -- --ignored five_gigabytes`.
        trial("paging::five_gigabytes", five_gigabytes).with_ignored_flag(true),
    ]
}

/// The GPU schedules, with as low a limit as is affordable. Where it can, the limit lies above the size of a page, as
/// real ones do.
pub(crate) fn target_for(module: &Module) -> Result<Target> {
    let instructions = module.computations().iter().flat_map(|it| it.instructions());
    let largest = instructions.flat_map(|it| it.shape.arrays()).map(ArrayShape::byte_size).max().unwrap_or(0);
    let page_bytes = (largest as u64 / MOST_PAGES).next_power_of_two().max(256);
    with_limit(page_bytes + page_bytes / 2)
}

fn with_limit(allocation_bytes: u64) -> Result<Target> {
    let mut target = Variant::Gpu.target()?;
    target.limits.allocation_bytes = allocation_bytes;
    Ok(target)
}

fn compiled(text: &str, allocation_bytes: u64) -> Result<Program> {
    Ok(compile(&Module::parse(text)?, &with_limit(allocation_bytes)?, &Options::default())?)
}

fn executor(options: DeviceOptions) -> Result<Executor> {
    Ok(Executor::new(Device::open(&options)?))
}

fn line(element: impl Fn(i32) -> i32) -> Result<Literal> {
    Ok(Literal::from_slice([1000], &Vec::from_iter((0..1000).map(element)))?)
}

fn other_limits() -> Result<()> {
    let program = Program::from_bytes(&compiled(REVERSED, LOW_LIMIT)?.to_bytes())?;
    ensure!(program.paging.is_some(), "the file has lost its paging");
    let (arguments, expected) = ([Value::from(line(|i| 2 * i)?)], [line(|i| 3 * (999 - 2 * i))?]);
    for limit in [LOW_LIMIT, 2 * LOW_LIMIT, u64::MAX] {
        let executor = executor(DeviceOptions::default().allocation_limit(limit))?;
        let results = device::run_loaded(&executor, &executor.load(program.clone())?, &arguments)?;
        ensure!(results == expected, "with a limit of {limit}, the results are {results:?}");
    }

    let smaller = executor(DeviceOptions::default().allocation_limit(LOW_LIMIT / 2))?;
    for program in [program, compiled(REVERSED, 1 << 30)?] {
        let error = smaller.load(program).err().context("a program with larger pieces was loaded")?;
        let is_clear = error.to_string().contains("limit of 512 bytes for one allocation");
        ensure!(is_clear && error.code() == Code::ResourceExhausted, "{error}");
    }
    Ok(())
}

fn no_cost_below_the_limit() -> Result<()> {
    let (tight, roomy) = (compiled(REVERSED, 4096)?, compiled(REVERSED, 1 << 40)?);
    ensure!(tight.paging.is_none() && tight.kernels == roomy.kernels, "the kernels differ");
    Ok(())
}

fn custom_calls() -> Result<()> {
    let executor = executor(DeviceOptions::default().allocation_limit(LOW_LIMIT))?;
    let copy = CustomCall::closure(|call| Ok(call.stream.copy(&call.results[0].buffer, &call.operands[0].buffer)?));
    executor.register("copy", copy)?;
    executor.register("kernel", CustomCall::trusted_kernel(Kernel::new("k", []), |_| Ok(Launch::new([1; 3]))))?;
    let load = |target: &str| -> Result<_> {
        let call = format!("ROOT y = s32[1000] custom-call(x), custom_call_target=\"{target}\"");
        Ok(executor.load(compiled(&format!("ENTRY main {{ x = s32[1000] parameter(0)  {call} }}"), LOW_LIMIT)?)?)
    };

    let x = line(|i| i * i)?;
    ensure!(device::run_loaded(&executor, &load("copy")?, &[x.clone().into()])? == [x], "the copy differs");
    let error = load("kernel").err().context("a user's kernel was given pages")?.to_string();
    ensure!(error.contains("`kernel`") && error.contains("4000 bytes in one piece"), "{error}");
    Ok(())
}

fn swapping() -> Result<()> {
    let executor = executor(DeviceOptions::default().allocation_limit(LOW_LIMIT).memory_limit(10_000))?;
    let arrays = (0..4).map(|step| line(|i| i * step)).collect::<Result<Vec<_>>>()?;
    let buffers = arrays.iter().map(|array| executor.upload(array)).collect::<Result<Vec<_>, _>>()?;
    ensure!(executor.memory_info().swapped > 0, "everything fitted");
    let negate =
        executor.load(compiled("ENTRY main { x = s32[1000] parameter(0)  ROOT y = negate(x) }", LOW_LIMIT)?)?;
    for (step, buffer) in (0..).zip(&buffers) {
        let run = negate.execute([buffer], &RunOptions::default()).map_err(|error| anyhow!("{error}"))?;
        ensure!(run.results()[0].to_literal()? == line(|i| -i * step)?, "array {step} has changed");
    }
    let error = buffers[0].pin().err().context("a paged array was pinned")?;
    ensure!(error.to_string().contains("no one address"), "{error}");
    Ok(())
}

/// The array has more than 2³² elements. It is updated in place, summed, and read at its far end.
fn five_gigabytes() -> Result<()> {
    const ROWS: usize = 5000;
    const COLUMNS: usize = 1_000_003;
    const LENGTH: usize = ROWS * COLUMNS;
    let module = Module::parse(&format!(
        "HloModule large, input_output_alias={{ {{0}}: (0, {{}}, may-alias) }}
         add {{ a = u32[] parameter(0)  b = u32[] parameter(1)  ROOT sum = add(a, b) }}
         ENTRY main {{
           x = u8[{LENGTH}] parameter(0)  places = s64[4] parameter(1)  zero = u32[] constant(0)
           y = not(x)
           rows = u8[{ROWS},{COLUMNS}] reshape(y)  wide = u32[{ROWS},{COLUMNS}] convert(rows)
           sums = reduce(wide, zero), dimensions={{1}}, to_apply=add
           picked = gather(y, places), offset_dims={{}}, collapsed_slice_dims={{0}}, start_index_map={{0}},
             index_vector_dim=1, slice_sizes={{1}}
           ROOT all = tuple(y, sums, picked)
         }}"
    ))?;
    // Each row is a window on one random line, a byte further on than the row before.
    let mut rng = fastrand::Rng::with_seed(0);
    let random = Vec::from_iter((0..COLUMNS + ROWS).map(|_| rng.u8(..)));
    let inverted = Vec::from_iter(random.iter().map(|byte| !byte));
    let places = [7, 1 << 31, (1 << 32) + 1, LENGTH as i64 - 1];

    let executor = executor(DeviceOptions::default())?;
    let executable = executor.load(compile(&module, executor.device().target(), &Options::default())?)?;
    let mut x = Literal::zeros(ArrayShape::new(ElementType::U8, [LENGTH]));
    for (number, row) in x.bytes_mut().chunks_mut(COLUMNS).enumerate() {
        row.copy_from_slice(&random[number..][..COLUMNS]);
    }
    let arguments = [executor.upload(&x)?, executor.upload(&Literal::from_slice([4], &places)?)?].map(Argument::from);
    drop(x);
    let run = executable.execute(arguments, &RunOptions::default()).map_err(|error| anyhow!("{error}"))?;
    let [y, sums, picked] = [0, 1, 2].map(|leaf| run.results()[leaf].to_literal());

    for (number, row) in y?.bytes().chunks(COLUMNS).enumerate() {
        ensure!(row == &inverted[number..][..COLUMNS], "row {number} is wrong");
    }
    let mut expected = vec![inverted[..COLUMNS].iter().copied().map(u32::from).sum::<u32>()];
    for row in 1..ROWS {
        expected.push(expected[row - 1] + u32::from(inverted[row - 1 + COLUMNS]) - u32::from(inverted[row - 1]));
    }
    ensure!(sums? == Literal::from_slice([ROWS], &expected)?, "the sums are wrong");
    let expected = places.map(|place| inverted[place as usize / COLUMNS + place as usize % COLUMNS]);
    ensure!(picked? == Literal::from_slice([4], &expected)?, "the gathered elements are wrong");
    Ok(())
}
