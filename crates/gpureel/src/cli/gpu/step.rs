//! The prompt of `replay --step`. It runs in the worker, which has the terminal.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, anyhow, bail, ensure};
use gpureel_analysis::TensorPlace;
use gpureel_replay::{Element, Error, NamedMemory, Step, Stepper};
use gpureel_reports::step;
use gpureel_reports::text::plain;

use crate::api::gpu::npy::{self, Values};
use crate::cli::terminal::say;

const HELP: &str = "\
next [N]                          run the next launch, copy or fill, or N of them; so does an empty line
continue [LAUNCH]                 run up to and including a launch, or to the end
buffers                           list the memory that exists now
tensors                           list the tensors that exist now
print BUFFER [TYPE] [COUNT]       print values, 16 unless told
save BUFFER FILE [TYPE] [COUNT]   write values as .npy, up to the tensor's or buffer's end unless told
quit                              give the verdict on what has run

BUFFER is an address, a variable's or a tensor's name, or argN for the last launch's Nth pointer.
TYPE is such as bf16, f8e4m3, i64 or bool. By default it is the tensor's own, or else f32.";

const USUALLY_PRINTED: u64 = 16;
const MOST_PRINTED: u64 = 1 << 16;

/// Runs commands until `quit` or the end of the input.
pub fn prompt(stepper: &mut Stepper<'_>) -> Result<(), Error> {
    let is_interactive = io::stdin().is_terminal();
    if is_interactive {
        say("`help` lists the commands");
    }
    let mut lines = io::stdin().lines();
    loop {
        if is_interactive {
            // With stderr closed, commands still work.
            let _ = write!(io::stderr(), "(gpureel) ");
        }
        let Some(Ok(line)) = lines.next() else { return Ok(()) };
        let words = Vec::from_iter(line.split_whitespace());
        if let ["q" | "quit"] = words[..] {
            return Ok(());
        }
        // After the user's mistake the replay can go on. After its own error it cannot.
        if let Err(error) = run_command(stepper, &words) {
            match error.downcast::<Error>() {
                Ok(mistake @ Error::NotInFile(_)) => say(mistake),
                Ok(replay_error) => return Err(replay_error),
                Err(mistake) => say(format_args!("{mistake:#}")),
            }
        }
    }
}

fn show(line: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", plain(line))
}

fn show_step(step: &Step) -> io::Result<()> {
    step::lines(step).iter().try_for_each(|line| show(line))
}

fn run_command(stepper: &mut Stepper<'_>, words: &[&str]) -> anyhow::Result<()> {
    let number = |word: &str| word.parse::<u64>().with_context(|| format!("{word} is not a number"));
    match *words {
        [] | ["n" | "next"] => run_steps(stepper, 1)?,
        ["n" | "next", count] => run_steps(stepper, number(count)?)?,
        ["c" | "continue"] => run_to(stepper, u64::MAX)?,
        ["c" | "continue", launch] => run_to(stepper, number(launch)?)?,
        ["b" | "buffers"] => {
            for (buffer, name) in stepper.buffers() {
                show(&step::buffer(&buffer, &name))?;
            }
        }
        ["t" | "tensors"] => stepper.tensors().iter().try_for_each(|tensor| show(&step::tensor(tensor)))?,
        ["p" | "print", buffer, ref rest @ ..] => {
            let (values, place) = choose_values(stepper, buffer, rest, USUALLY_PRINTED)?;
            ensure!(
                values.count <= MOST_PRINTED,
                "at most {MOST_PRINTED} values are printed; `save` takes more"
            );
            let mut memory = Vec::new();
            stepper.read(values.range(), |piece| memory.extend_from_slice(piece))?;
            for line in step::values(values.element, &memory, place.as_ref()) {
                show(&line)?;
            }
        }
        ["s" | "save", buffer, file, ref rest @ ..] => {
            let (values, place) = choose_values(stepper, buffer, rest, u64::MAX)?;
            npy::save(stepper, values, place.as_ref(), file.as_ref())?;
            show(&format!("saved {} values of {} in {file}", values.count, values.element))?;
        }
        ["h" | "help"] => HELP.lines().try_for_each(show)?,
        _ => bail!("{} is no command; `help` lists them", words.join(" ")),
    }
    Ok(())
}

fn run_steps(stepper: &mut Stepper<'_>, count: u64) -> anyhow::Result<()> {
    for _ in 0..count {
        show_step(&stepper.step()?)?;
        if stepper.has_ended() {
            break;
        }
    }
    Ok(())
}

fn run_to(stepper: &mut Stepper<'_>, launch: u64) -> anyhow::Result<()> {
    ensure!(launch > stepper.last_launch(), "launch {launch} has run already, and a replay cannot go back");
    Ok(show_step(&stepper.run_to(launch)?)?)
}

/// Takes a type and a count from `words`, in either order. Without a count, it takes `usual_count` values or the rest
/// of the buffer. A count that is given may pass the buffer's end: a tensor can run on from one mapping into the next.
fn choose_values(
    stepper: &Stepper<'_>,
    buffer: &str,
    words: &[&str],
    usual_count: u64,
) -> anyhow::Result<(Values, Option<TensorPlace>)> {
    let NamedMemory { range: rest, tensor } = stepper
        .find_buffer(buffer)
        .with_context(|| format!("{buffer} is in no buffer; `buffers` lists them"))?;
    let mut element = tensor.as_ref().and_then(|place| place.tensor.dtype).unwrap_or(Element::F32);
    let mut count = None;
    for word in words {
        match word.parse() {
            Ok(number) => count = Some(number),
            Err(_) => {
                element = word.parse().map_err(|why| anyhow!("{word} is no count and no type; {why}"))?
            }
        }
    }
    let available = (rest.end - rest.start) / element.bytes() as u64;
    Ok((Values { address: rest.start, element, count: count.unwrap_or(available.min(usual_count)) }, tensor))
}
