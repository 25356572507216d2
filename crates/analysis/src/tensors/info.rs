//! A tensor with its strings, and the element that an address falls on.

use std::cmp::Reverse;
use std::fmt;

use gpureel_format::event::Tensor;
use gpureel_format::{Element, Text};
use serde::{Deserialize, Serialize};

use crate::Labels;
use crate::model::{Location, Site};

/// A block of a pool, and what it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "a field has a comment where it differs from the record's")]
pub struct TensorInfo {
    pub address: u64,
    pub bytes: u64,
    pub dtype: Option<Element>,
    /// Its elements lie within its bytes.
    pub shape: Option<Vec<u64>>,
    /// In elements. `None` for row-major order.
    pub strides: Option<Vec<u64>>,
    pub name: Option<String>,
    pub operator: Option<String>,
    pub forward: Option<String>,
    pub module: Option<String>,
    /// Of the source line that made it.
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// An address within a tensor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TensorPlace {
    /// The tensor.
    #[serde(flatten)]
    pub tensor: TensorInfo,
    /// The bytes from its start.
    pub offset: u64,
    /// The index of the element there, if its shape is known and has one there.
    pub element: Option<Vec<u64>>,
}

/// Reads a list such as `[4, 1024]`.
fn numbers(text: &str) -> Option<Vec<u64>> {
    let items = text.strip_prefix('[')?.strip_suffix(']')?;
    items.split_terminator(',').map(|item| item.trim().parse().ok()).collect()
}

impl TensorInfo {
    /// Spells a tensor out.
    pub fn of(labels: &Labels<'_>, tensor: &Tensor) -> TensorInfo {
        let text = |text| labels.optional(text).map(String::from);
        let Location { file, line, .. } =
            Location::of(labels, Site { frame: labels.line_of(tensor.stack), ..Site::default() });
        let list = |list| numbers(&labels.reel().text(list));
        let info = TensorInfo {
            address: tensor.address,
            bytes: tensor.bytes,
            dtype: tensor.element,
            shape: list(tensor.shape),
            strides: list(tensor.strides),
            name: text(tensor.name),
            operator: text(tensor.operator),
            forward: text(tensor.forward),
            module: text(tensor.module),
            file,
            line,
        };
        let are_strides_read = tensor.strides == Text::NONE || info.strides.is_some();
        if are_strides_read && info.used_bytes().is_some_and(|used| used <= info.bytes) {
            info
        } else {
            TensorInfo { shape: None, strides: None, ..info }
        }
    }

    /// Each dimension's extent and stride.
    fn dimensions(&self) -> Option<Vec<(u64, u64)>> {
        let shape = self.shape.as_ref()?;
        if let Some(strides) = &self.strides {
            return (strides.len() == shape.len())
                .then(|| shape.iter().copied().zip(strides.clone()).collect());
        }
        let mut dimensions = Vec::new();
        let mut stride = 1u64;
        for &extent in shape.iter().rev() {
            dimensions.push((extent, stride));
            stride = stride.checked_mul(extent)?;
        }
        dimensions.reverse();
        Some(dimensions)
    }

    /// The bytes from its start to the end of its last element, if its type and shape are known.
    pub fn used_bytes(&self) -> Option<u64> {
        let last = self.dimensions()?.iter().try_fold(0u64, |last, &(extent, stride)| {
            last.checked_add(extent.checked_sub(1)?.checked_mul(stride)?)
        })?;
        last.checked_add(1)?.checked_mul(self.dtype?.bytes() as u64)
    }

    /// The index of the element that holds the byte at an offset.
    pub fn element_at(&self, offset: u64) -> Option<Vec<u64>> {
        let dimensions = self.dimensions()?;
        let mut slowest_first = Vec::from_iter((0..dimensions.len()).filter(|&at| dimensions[at].0 > 1));
        slowest_first.sort_by_key(|&at| Reverse(dimensions[at].1));
        let mut rest = offset / self.dtype?.bytes() as u64;
        let mut index = vec![0; dimensions.len()];
        for at in slowest_first {
            let (extent, stride) = dimensions[at];
            index[at] = rest.checked_div(stride).unwrap_or(0).min(extent - 1);
            rest -= index[at] * stride;
        }
        (rest == 0).then_some(index)
    }

    /// Puts its [`TensorInfo::used_bytes`] in row-major order. Gives `None` if its elements overlap so as to outnumber those.
    pub fn to_row_major(&self, memory: &[u8]) -> Option<Vec<u8>> {
        let (dimensions, width) = (self.dimensions()?, self.dtype?.bytes());
        let count = dimensions.iter().try_fold(1u64, |count, &(extent, _)| count.checked_mul(extent))?;
        if count > (memory.len() / width) as u64 {
            return None;
        }
        let mut ordered = Vec::with_capacity(count as usize * width);
        for mut position in 0..count {
            let mut source = 0;
            for &(extent, stride) in dimensions.iter().rev() {
                source += position % extent * stride;
                position /= extent;
            }
            ordered.extend_from_slice(memory.get(source as usize * width..)?.get(..width)?);
        }
        Some(ordered)
    }

    /// An address within it.
    pub fn place_of(self, address: u64) -> TensorPlace {
        let offset = address.saturating_sub(self.address);
        TensorPlace { offset, element: self.element_at(offset), tensor: self }
    }
}

/// Such as `bf16[4, 1024, 2048], the output of aten::mm at model.py:88`.
impl fmt::Display for TensorInfo {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.dtype, &self.shape) {
            (Some(dtype), Some(shape)) => write!(out, "{dtype}{shape:?}")?,
            (Some(dtype), None) => write!(out, "a block of {} bytes of {dtype}", self.bytes)?,
            (None, _) => write!(out, "a block of {} bytes", self.bytes)?,
        }
        match (&self.name, &self.operator) {
            (Some(name), Some(operator)) => write!(out, ", {name}, made by {operator}")?,
            (Some(name), None) => write!(out, ", {name}")?,
            (None, Some(operator)) => write!(out, ", the output of {operator}")?,
            (None, None) => {}
        }
        if let Some(forward) = &self.forward {
            write!(out, " in the backward of {forward}")?;
        }
        if let Some((file, line)) = self.file.as_ref().zip(self.line) {
            let made = if self.operator.is_some() { "" } else { ", made" };
            write!(out, "{made} at {}:{line}", file.rsplit('/').next().unwrap_or(file))?;
        }
        Ok(())
    }
}

impl TensorPlace {
    /// What a pointer points at: the tensor, and the element unless that is the first.
    pub fn as_pointer(&self) -> String {
        if self.offset == 0 { self.tensor.to_string() } else { self.to_string() }
    }
}

/// The tensor, and then such as `, element [2, 17, 5]`.
impl fmt::Display for TensorPlace {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.tensor)?;
        match (&self.element, self.tensor.used_bytes()) {
            (Some(index), _) if index.is_empty() => Ok(()),
            (Some(index), _) => write!(out, ", element {index:?}"),
            (None, Some(used)) if self.offset >= used => {
                write!(out, ", {} bytes past its last element", self.offset - used)
            }
            (None, _) => write!(out, ", offset {}", self.offset),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tensor(shape: &[u64], strides: Option<&[u64]>) -> TensorInfo {
        TensorInfo {
            bytes: 1 << 30,
            dtype: Some(Element::Bf16),
            shape: Some(shape.into()),
            strides: strides.map(Vec::from),
            ..TensorInfo::default()
        }
    }

    #[test]
    fn an_address_is_told_as_an_element_of_an_operators_output() {
        let made = TensorInfo {
            operator: Some("aten::mm".into()),
            file: Some("/src/model.py".into()),
            line: Some(88),
            ..tensor(&[4, 1024, 2048], None)
        };
        assert_eq!(
            made.clone().place_of(2 * (2 * 1024 * 2048 + 17 * 2048 + 5) + 1).to_string(),
            "bf16[4, 1024, 2048], the output of aten::mm at model.py:88, element [2, 17, 5]"
        );
        assert!(made.place_of((16 << 20) + 6).to_string().ends_with(", 6 bytes past its last element"));
    }

    #[test]
    fn strides_are_followed_both_ways() {
        // Channels last, with a gap after each row.
        let (shape, strides) = ([2, 3, 1, 4], [16, 1, 16, 3]);
        let strided = tensor(&shape, Some(&strides));
        let memory = Vec::from_iter((0..28u16).flat_map(u16::to_le_bytes));
        assert_eq!(strided.used_bytes(), Some(56));
        let mut expected = Vec::new();
        for index in (0..24).map(|at| [at / 12, at / 4 % 3, 0, at % 4]) {
            let position: u64 = index.iter().zip(strides).map(|(index, stride)| index * stride).sum();
            assert_eq!(strided.element_at(2 * position), Some(index.into()));
            expected.extend((position as u16).to_le_bytes());
        }
        assert_eq!(strided.element_at(2 * 13), None);
        assert_eq!(strided.to_row_major(&memory), Some(expected));
        assert_eq!(tensor(&[1 << 40], Some(&[0])).to_row_major(&[0; 2]), None);
    }
}
