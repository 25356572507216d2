//! Turns an extract into a program that builds and runs without gpureel.
//!
//! `main.cu` is the same for every launch. `launch.h` describes this one, and the other files hold its code and its data.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use gpureel_format::op::{Launch, Op, Parameter};
use gpureel_format::{Handle, Reel};

use crate::{Error, Plan, Result};

/// Buffers this near each other share an allocation, so that a short overrun lands where it did.
const MOST_GAP: u64 = 64 << 10;
const FIXED_FILES: [&str; 4] = ["main.cu", "launch.h", "input.bin", "expected.bin"];

/// Makes a file of the reproducer's, by its name.
pub type Create<'a> = &'a dyn Fn(&str) -> io::Result<File>;

/// Whether a reproducer can have a file of this name.
pub fn is_own_file(name: &Path) -> bool {
    let name = name.to_str().unwrap_or_default();
    let module = name.strip_prefix("module").and_then(|rest| rest.strip_suffix(".bin"));
    FIXED_FILES.contains(&name) || module.is_some_and(|number| number.parse::<u32>().is_ok())
}

/// A string in C. Nothing in it can end it, or be read as anything but text.
fn quoted(bytes: &[u8]) -> String {
    let character = |&byte: &u8| match byte {
        b'_' | b' ' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", String::from_iter(bytes.iter().map(character)))
}

fn braced(items: impl IntoIterator<Item = impl ToString>) -> String {
    format!("{{{}}}", Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", "))
}

fn span(range: &Range<u64>) -> String {
    format!("{{{:#x}, {}}}", range.start, range.end - range.start)
}

/// What `launch.h` says.
#[derive(Default)]
struct Header {
    modules: Vec<Handle>,
    parameters: Vec<Parameter>,
    /// The constants that have one value.
    lines: Vec<String>,
    allocations: Vec<Range<u64>>,
    /// The rows of the other tables, in C.
    variables: Vec<String>,
    limits: Vec<String>,
    function_attributes: Vec<String>,
    inputs: Vec<String>,
    outputs: Vec<String>,
}

impl Header {
    fn place_of(&self, module: Handle) -> usize {
        self.modules.iter().position(|&known| known == module).unwrap_or(0)
    }

    fn add_launch(&mut self, launch: &Launch<'_>) {
        let parameters = self.parameters.iter().map(|it| braced([it.offset, it.bytes]));
        self.lines.extend([
            format!("const unsigned GRID[] = {}, BLOCK[] = {};", braced(launch.grid), braced(launch.block)),
            format!("const unsigned SHARED_BYTES = {};", launch.shared_bytes),
            format!("const Bytes LAUNCH_ATTRIBUTES = {};", braced(launch.attributes)),
            format!("const Bytes ARGUMENTS = {};", braced(launch.arguments)),
            format!("const std::vector<Span> PARAMETERS = {};", braced(parameters)),
        ]);
    }

    fn text(mut self, plan: &Plan) -> String {
        self.allocations.sort_by_key(|range| range.start);
        self.allocations.dedup_by(|next, last| {
            let is_near = next.start <= last.end.saturating_add(MOST_GAP);
            if is_near {
                last.end = next.end;
            }
            is_near
        });
        let architecture = plan.gpus.first().map_or("", |gpu| &gpu.architecture);
        let fault = plan.fault.as_deref().unwrap_or_default();
        let table = |kind: &str, name: &str, rows: &[String]| {
            let rows = String::from_iter(rows.iter().map(|row| format!("  {row},\n")));
            format!("const std::vector<{kind}> {name} = {{\n{rows}}};")
        };
        self.lines.extend([
            format!("const char ARCHITECTURE[] = {};", quoted(architecture.as_bytes())),
            format!("const char RECORDED_FAULT[] = {};", quoted(fault.as_bytes())),
            format!("const int MODULES = {};", self.modules.len()),
            table("Setting", "LIMITS", &self.limits),
            table("Setting", "FUNCTION_ATTRIBUTES", &self.function_attributes),
            table("Variable", "VARIABLES", &self.variables),
            table("Span", "ALLOCATIONS", &Vec::from_iter(self.allocations.iter().map(span))),
            table("Span", "INPUTS", &self.inputs),
            table("Span", "OUTPUTS", &self.outputs),
        ]);
        format!(
            "// {} by gpureel extract. main.cu says what each of these is.\n{}\n",
            concat!("@", "generated"),
            self.lines.join("\n")
        )
    }
}

/// Writes the reproducer of an extract.
pub fn write(extract: &Reel, plan: &Plan, create: Create<'_>) -> Result<()> {
    let file_error = |error| Error::from(gpureel_format::Error::from(error));
    let whole = |name: &str, bytes: &[u8]| {
        create(name).and_then(|mut file| file.write_all(bytes)).map_err(file_error)
    };
    let mut input = BufWriter::new(create("input.bin").map_err(file_error)?);
    let mut expected = BufWriter::new(create("expected.bin").map_err(file_error)?);
    let mut header = Header::default();
    let mut ops = extract.ops(plan.process);
    while let Some(op) = ops.read()? {
        match op {
            Op::LoadModule(load) => {
                whole(&format!("module{}.bin", header.modules.len()), &extract.payload(load.image)?)?;
                header.modules.push(load.module);
            }
            Op::Function(function) => {
                header.parameters = Parameter::decode(function.parameters);
                header.lines.push(format!("const char KERNEL[] = {};", quoted(extract.bytes(function.name))));
                header.lines.push(format!("const int KERNEL_MODULE = {};", header.place_of(function.module)));
            }
            Op::Variable(variable) => {
                let (module, name) = (header.place_of(variable.module), quoted(extract.bytes(variable.name)));
                let range = variable.address..variable.address + variable.bytes;
                header.variables.push(braced([module.to_string(), name, span(&range)]));
            }
            Op::SetLimit(set) => header.limits.push(braced([set.limit.into(), set.value])),
            Op::FunctionAttribute(set) => {
                header.function_attributes.push(braced([set.attribute.into(), set.value]))
            }
            Op::Allocate(buffer) => header.allocations.push(buffer.address..buffer.address + buffer.bytes),
            Op::Write(write) => {
                header.inputs.push(span(&(write.address..write.address + write.data.size())));
                input.write_all(&extract.payload(write.data)?).map_err(file_error)?;
            }
            Op::Launch(launch) => header.add_launch(&launch),
            Op::Download(check) if check.kept => {
                header.outputs.push(span(&(check.address..check.address + check.bytes)));
                expected.write_all(&extract.payload(check.expected)?).map_err(file_error)?;
            }
            Op::CreateArray(_) | Op::CreateTexture(_) => {
                return Err(Error::NotInFile(
                    "a reproducer cannot have textures or surfaces; write an extract with -o instead".into(),
                ));
            }
            _ => {}
        }
    }
    input.flush().and_then(|()| expected.flush()).map_err(file_error)?;
    whole("main.cu", include_bytes!("main.cu"))?;
    whole("launch.h", header.text(plan).as_bytes())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_leave_its_string() {
        assert_eq!(super::quoted(b"a_1\"\\\n??/\xff7"), r#""a_1\042\134\012\077\077\057\3777""#);
    }
}
