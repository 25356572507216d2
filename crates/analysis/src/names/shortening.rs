//! Fits a name into a width, giving up first what tells kernels apart least.
//!
//! PyTorch runs most of its operators through a few templates, so that the telling part of a name is a
//! functor deep within its arguments. cuBLAS, cuDNN and CUTLASS put theirs in one long word.

use unicode_width::UnicodeWidthStr;

use super::clipping::{clip, clip_identifier};
use super::syntax::{ANONYMOUS, Path, Segment};

/// Namespaces that say nothing about a kernel.
const PLAIN_NAMESPACES: &[&str] = &[
    ANONYMOUS,
    "<unnamed>",
    "at",
    "native",
    "c10",
    "cuda",
    "hip",
    "std",
    "detail",
    "memory",
    "binary_internal",
];

/// Templates that only carry a kernel's pointers and strides.
const PLUMBING: &[&str] = &[
    "Array",
    "array",
    "OffsetCalculator",
    "TrivialOffsetCalculator",
    "TensorListMetadata",
    "TensorListScalarListMetadata",
    "FusedOptimizerTensorListMetadata",
];

/// PyTorch's templates that only wrap a functor, each with that functor's place among its arguments.
const WRAPPERS: &[(&str, usize)] = &[
    ("gpu_kernel_impl", 0),
    ("gpu_kernel_impl_nocast", 0),
    ("gpu_index_kernel", 0),
    ("func_wrapper_t", 1),
    ("ReduceOp", 1),
    ("BinaryFunctor", 3),
    ("AUnaryFunctor", 3),
    ("BUnaryFunctor", 3),
];

/// CUTLASS's entry points, whose one argument is the real kernel.
const ENTRY_POINTS: &[&str] = &["Kernel", "Kernel2", "device_kernel"];

/// A word of at most this length is taken for a number or a scalar type, not for a functor.
const SHORT_WORD: usize = "unsigned long".len();

/// Shortens a demangled name to at most `width` columns.
///
/// The return type, the parameters and the namespaces that every PyTorch kernel shares always go, so
/// that a table's names look alike. The rest goes only as far as it must.
pub fn shorten(name: &str, width: usize) -> String {
    let Some(mut path) = Path::of_function(name) else { return clip(name, width) };
    let fitting = |path: &Path<'_>| Some(path.to_string()).filter(|text| text.width() <= width);

    let steps: [fn(&mut Path<'_>, usize); 4] = [tidy, elide_plumbing, drop_namespaces, unwrap_functor];
    for mut step in steps {
        path.rewrite(&mut step);
        if let Some(text) = fitting(&path) {
            return text;
        }
    }
    for deepest in (1..path.depth()).rev() {
        // A functor's element type says more than the arguments after it.
        if let Some(text) = (deepest == 1).then(|| fitting(&up_to_functor(&path))).flatten() {
            return text;
        }
        path.rewrite(&mut |path, depth| {
            if depth == deepest {
                collapse(path);
            }
        });
        if let Some(text) = fitting(&path) {
            return text;
        }
    }
    fit_arguments(path, width)
}

/// Drops parameter lists, plain namespaces and lambdas. The last lambda's first parameter is kept, since
/// it is what shows the element type.
fn tidy(path: &mut Path<'_>, _: usize) {
    let last = path.0.len() - 1;
    let mut index = 0..;
    path.0.retain_mut(|segment| {
        let is_last = index.next() == Some(last);
        let lambda = segment.word.strip_prefix("{lambda").and_then(|rest| rest.rsplit_once('#'));
        if let Some((parameters, _)) = lambda {
            let element = parameters.trim_matches(['(', ')']).split(',').next().unwrap_or_default();
            let element = element.strip_prefix("c10::").unwrap_or(element);
            let arguments = vec![Path(vec![Segment { word: element, ..Segment::default() }])];
            *segment =
                Segment { word: "λ", arguments: (!element.is_empty()).then_some(arguments), rest: "" };
            return is_last;
        }
        if segment.rest.starts_with('(') && segment.word != "decltype" {
            // The brackets keep a function from being taken for a namespace.
            segment.rest = if is_last { "" } else { "()" };
        }
        is_last || !(segment.word == "operator" || PLAIN_NAMESPACES.contains(&segment.word))
    });
    drop_lambda(path);
}

fn elide_plumbing(path: &mut Path<'_>, depth: usize) {
    if depth > 0 && PLUMBING.contains(&path.last_word()) {
        *path = Path::elided();
    }
}

fn drop_namespaces(path: &mut Path<'_>, _: usize) {
    // `gemvx::kernel` would be left with no name at all.
    let keep = if ["kernel", "Kernel", "type"].contains(&path.last_word()) { 2 } else { 1 };
    let outer = &path.0[..path.0.len().saturating_sub(keep)];
    let namespaces =
        outer.iter().take_while(|segment| segment.arguments.is_none() && segment.rest.is_empty()).count();
    path.0.drain(..namespaces);
}

fn unwrap_functor(path: &mut Path<'_>, depth: usize) {
    if let Some([kernel]) = path.0.last().and_then(|segment| segment.arguments.as_deref())
        && depth == 0
        && ENTRY_POINTS.contains(&path.last_word())
    {
        *path = kernel.clone();
    }
    let first = &path.0[0];
    let wrapper = WRAPPERS.iter().find(|&&(word, _)| depth > 0 && word == first.word);
    if let Some(functor) = wrapper.and_then(|&(_, place)| first.arguments.as_ref()?.get(place)) {
        *path = functor.clone();
    }
}

/// Leaves the function that a lambda is in, with the lambda's element type if it has no arguments itself.
fn drop_lambda(path: &mut Path<'_>) {
    if let [.., function, lambda] = &mut path.0[..]
        && lambda.word == "λ"
    {
        function.arguments = function.arguments.take().or(lambda.arguments.take());
        function.rest = "";
        path.0.pop();
    }
}

fn collapse(path: &mut Path<'_>) {
    for arguments in path.0.iter_mut().filter_map(|segment| segment.arguments.as_mut()) {
        *arguments = vec![Path::elided()];
    }
}

fn functor_in<'p, 'a>(argument: &'p Path<'a>) -> Option<&'p Segment<'a>> {
    argument.0.iter().find(|segment| segment.arguments.is_some() || segment.word.len() > SHORT_WORD)
}

fn up_to_functor<'a>(path: &Path<'a>) -> Path<'a> {
    let mut path = path.clone();
    if let Some(arguments) = path.0.last_mut().and_then(|segment| segment.arguments.as_mut())
        && let Some(place) = arguments.iter().position(|argument| functor_in(argument).is_some())
    {
        arguments[place + 1..].fill(Path::elided());
    }
    path
}

/// Keeps as many of the kernel's own arguments as fit, and its functor at the expense of its own name.
fn fit_arguments(mut path: Path<'_>, width: usize) -> String {
    let Some(arguments) = path.0.last_mut().and_then(|segment| segment.arguments.take()) else {
        return clip_identifier(&path.to_string(), width);
    };
    let head = path.to_string();
    if let Some(functor) = arguments.iter().find_map(functor_in) {
        let room = width.saturating_sub("<>".len());
        let head = clip(&head, room.saturating_sub(functor.word.width()).max(room / 3));
        let functor = clip_identifier(functor.word, room - head.width().min(room));
        return clip(&format!("{head}<{functor}>"), width);
    }

    let mut text = head + "<";
    for argument in arguments.iter().map(|argument| format!("{argument}, ")) {
        if text.width() + argument.width() + "…>".width() > width {
            break;
        }
        text += &argument;
    }
    clip(&(text + "…>"), width)
}
