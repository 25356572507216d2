//! The operators of PyTorch that only ask for a tensor.

/// Whether an operator of this name only asks for a tensor, whose maker is then the operator around it.
pub fn only_allocates(operator: &[u8]) -> bool {
    const NAMES: [&str; 7] = [
        "empty",
        "empty_like",
        "empty_strided",
        "empty_permuted",
        "new_empty",
        "new_empty_strided",
        "resize_",
    ];
    operator.strip_prefix(b"aten::").is_some_and(|name| NAMES.iter().any(|known| known.as_bytes() == name))
}
