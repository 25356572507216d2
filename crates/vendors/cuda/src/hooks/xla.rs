//! Turns the NVTX ranges of XLA, and so of JAX, into operators.
//!
//! XLA pushes a range around each module that it runs, and within that a range around each thunk. Their titles have the names
//! that JAX gave, and their payloads the lines of Python that were traced.

use std::cell::Cell;
use std::sync::LazyLock;

use gpureel_format::event::Range;
use gpureel_format::{StackId, Text};
use gpureel_session::{Handles, NamedFrame, Session};

use super::nvtx::Named;
use super::nvtx_payloads::{Payload, string_in};

/// What a module's thunks have in common.
#[derive(Clone, Copy, Default)]
struct Module {
    title: Text,
    name: Text,
    /// The start of each thunk's name.
    prefix: &'static str,
    /// The outer frames of each thunk's stack.
    stack: StackId,
}

/// By the session's address and the title.
static MODULES: LazyLock<Handles<(usize, Text), Module>> = LazyLock::new(Handles::default);
/// By the session's address, the module's title and the thunk's.
static THUNKS: LazyLock<Handles<(usize, Text, Text), Range>> = LazyLock::new(Handles::default);

thread_local! {
    /// The module that this thread has last begun to run.
    static RUNNING: Cell<Option<Module>> = const { Cell::new(None) };
}

/// Whether a domain is XLA's.
#[inline]
pub fn owns(domain: Named) -> bool {
    domain.is_some_and(|name| *name == b"TSL")
}

/// The operator that a range stands for, if it is a thunk's.
///
/// # Safety
/// The payloads are those of the call that pushes the range, in this domain.
pub unsafe fn operator(
    session: &Session,
    domain: Named,
    title: &[u8],
    payloads: &[Payload],
) -> Option<Range> {
    let details = session.details();
    let title = std::str::from_utf8(title).ok().filter(|_| details.operators)?;
    let session_key = std::ptr::from_ref(session) as usize;
    let stack_on = |caller, entry| {
        // SAFETY: the caller vouches for the payloads.
        let text = unsafe { string_in(domain, payloads, entry) }.unwrap_or_default();
        session.named_stack(caller, &first_stack(&String::from_utf8_lossy(&text)))
    };

    if let Some(fields) = title.strip_prefix("XlaModule:#") {
        let title = session.intern(title.as_bytes());
        let key = (session_key, title);
        let module = MODULES.get(key).unwrap_or_else(|| {
            let name = session.intern(field(fields, "hlo_module").as_bytes());
            let prefix = String::leak(field(fields, "prefix").into());
            let stack = stack_on(StackId::NONE, "Common source locations");
            MODULES.get_or_insert(key, Module { title, name, prefix, stack })
        });
        RUNNING.set(Some(module));
        return None;
    }
    let fields = title.strip_prefix("Thunk:#")?;
    let module = RUNNING.get().unwrap_or_default();
    let key = (session_key, module.title, session.intern(title.as_bytes()));
    let operator = THUNKS.get(key).unwrap_or_else(|| {
        let name = session.intern(operator_name(module.prefix, fields).as_bytes());
        let stack = stack_on(module.stack, "Source locations");
        THUNKS.get_or_insert(key, Range { name, stack, module: module.name, ..Range::default() })
    });
    Some(if details.modules { operator } else { Range { name: operator.name, ..Range::default() } })
}

/// One value of a title's `key=value,key=value#`. A value may have commas of its own.
fn field<'a>(fields: &'a str, key: &str) -> &'a str {
    const KEYS: [&str; 6] =
        ["prefix=", "name=", "hlo_module=", "hlo_op=", "program_id=", "unique_hlo_op_id="];
    let fields = fields.strip_suffix('#').unwrap_or(fields);
    let is_key = |&at: &usize| KEYS.iter().any(|key| fields[at..].starts_with(key));
    let starts =
        Vec::from_iter([0].into_iter().chain(fields.match_indices(',').map(|(at, _)| at + 1)).filter(is_key));
    let ends = starts.iter().skip(1).map(|next| next - 1).chain([fields.len()]);
    let mut pairs = starts.iter().zip(ends).map(|(&start, end)| &fields[start..end]);
    pairs.find_map(|pair| pair.strip_prefix(key)?.strip_prefix('=')).unwrap_or_default()
}

/// JAX's name for a thunk, such as `jit(step)/dot_general`. One that fuses unrelated operations has only XLA's.
fn operator_name(prefix: &str, fields: &str) -> String {
    let own = match field(fields, "name") {
        "" => field(fields, "hlo_op"),
        name => name,
    };
    if prefix.is_empty() { own.into() } else { format!("{prefix}/{own}") }
}

/// The first of the stacks in XLA's source locations, from its outermost frame.
///
/// Each line is `file:line:column[function]`. Where there are several stacks they form a tree, with a dash for each level.
fn first_stack(locations: &str) -> Vec<NamedFrame> {
    let unescape = |text: &str| text.replace("&lt;", "<").replace("&gt;", ">");
    let lines = locations.lines().filter(|line| !line.is_empty()).enumerate();
    let frames = lines.map_while(|(depth, line)| {
        let place = line.trim_start_matches('-');
        if ![0, depth + 1].contains(&(line.len() - place.len())) {
            return None;
        }
        let (place, function) = place.trim_start().split_once('[').unwrap_or((place.trim_start(), ""));
        let (file, numbers) = place.split_once(':')?;
        let line = numbers.split([':', ' ']).next()?.parse().ok()?;
        Some(NamedFrame { function: unescape(function.split(']').next()?), file: unescape(file), line })
    });
    frames.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thunk_has_jaxs_name_or_else_xlas() {
        let fields = "name=jvp(f)/transpose[permutation=(1,0)],hlo_op=fusion.1,unique_hlo_op_id=7#";
        assert_eq!(operator_name("jit(step)", fields), "jit(step)/jvp(f)/transpose[permutation=(1,0)]");
        assert_eq!(operator_name("jit(step)", "name=,hlo_op=fusion.1#"), "jit(step)/fusion.1");
        assert_eq!(operator_name("", "hlo_op=copy.2#"), "copy.2");
        assert_eq!(field("prefix=jit(step),hlo_module=jit_step,program_id=3#", "hlo_module"), "jit_step");
    }

    #[test]
    fn a_fusion_takes_the_first_of_its_stacks() {
        let places =
            |text| Vec::from_iter(first_stack(text).into_iter().map(|it| (it.file, it.line, it.function)));
        let tree =
            "\n- /a.py:9:4[&lt;module&gt;]\n-- /a.py:3[loss] mul\n-- /a.py:4[loss] add\n--- /b.py:1[f]\n";
        assert_eq!(
            places(tree),
            [("/a.py".into(), 9, "<module>".into()), ("/a.py".into(), 3, "loss".into())]
        );
        assert_eq!(places("\n/a.py:9[main]\n/a.py:5 add\n").len(), 2);
        assert_eq!(places("[error]"), []);
    }
}
