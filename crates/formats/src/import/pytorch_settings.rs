//! An operator's settings, from the arguments that PyTorch's profiler gives it.

use gpureel_format::Element;
use serde_json::json;

use super::json::Value;

/// As a recording has them, only operators with this many inputs keep their settings.
const LEAST_INPUTS: usize = 7;

pub fn of(args: Value<'_>) -> String {
    let text = |value: Value<'_>| String::from_utf8_lossy(&value.text()).into_owned();
    if args.get("Collective name").exists() {
        let group = ["Process Group Description", "Process Group Name", "Process Group ID"]
            .map(|key| text(args.get(key)));
        let collective = json!({
            "collective": text(args.get("Collective name")),
            "dtype": crate::torch_types::of_scalar_type(&text(args.get("dtype"))).map(Element::label),
            "input": args.get("In msg nelems").count(),
            "output": args.get("Out msg nelems").count(),
            "ranks": args.get("Group size").count(),
            "group": group.into_iter().find(|name| !name.is_empty() && name != "undefined"),
        });
        return collective.to_string();
    }
    let inputs = args.get("Concrete Inputs");
    if inputs.items().count() < LEAST_INPUTS {
        // Our own export has them as they are.
        return text(args.get("settings"));
    }
    let members = inputs.items().enumerate().filter_map(|(place, input)| {
        let spelt = text(input).to_ascii_lowercase().replace(' ', "");
        let is_flag = |word: &str| matches!(word, "true" | "false");
        let is_kept = match spelt.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(items) => {
                items.split(',').count() <= 3
                    && items.split(',').all(|it| is_flag(it) || it.parse::<i64>().is_ok())
            }
            None => is_flag(&spelt),
        };
        is_kept.then(|| format!("\"{place}\":{spelt}"))
    });
    match Vec::from_iter(members).join(",") {
        members if members.is_empty() => members,
        members => format!("{{{members}}}"),
    }
}
