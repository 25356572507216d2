//! How much arithmetic or memory traffic PyTorch's operators need. A multiply and an add are two FLOPs.

use gpureel_format::Element;
use serde::Serialize;

use super::inputs::{Inputs, elements, numbers};

/// What an operator does.
#[allow(missing_docs, reason = "the names are enough")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    MatrixProduct,
    Attention,
    Convolution,
    Elementwise,
}

/// How an operator's cost follows from its inputs. A number is an input's place.
#[derive(Clone, Copy)]
pub(super) enum Formula {
    /// The second factor follows the first. A tensor before them is added to the product.
    Product {
        first: usize,
    },
    /// The key and the value follow the query. A backward pass has the output's gradient before them.
    Attention {
        query: usize,
        is_causal: usize,
    },
    Convolution,
    ConvolutionBackward,
    /// It reads each input, and writes a tensor like the largest.
    Map,
    /// It writes its first input, and reads the others.
    Overwrite,
}

/// What one call needs at the least.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub flops: Option<f64>,
    /// Each input read once, and each output written once.
    pub bytes: Option<f64>,
    pub element: Option<Element>,
}

const MAPS: &str = "abs add addcdiv addcmul clamp clamp_min clamp_max cos div erf exp gelu gelu_backward hardtanh leaky_relu lerp log \
                    masked_fill maximum minimum mul neg pow reciprocal relu rsqrt sigmoid sigmoid_backward silu silu_backward sin sqrt \
                    sub tanh tanh_backward threshold threshold_backward where";

impl Formula {
    pub fn of(operator: &str) -> Option<Formula> {
        let attention = |query, is_causal| Formula::Attention { query, is_causal };
        Some(match operator.strip_prefix("aten::")? {
            "mm" | "bmm" | "_scaled_mm" | "_int_mm" => Formula::Product { first: 0 },
            "addmm" | "addmm_" | "baddbmm" | "baddbmm_" | "_addmm_activation" => {
                Formula::Product { first: 1 }
            }
            "_scaled_dot_product_flash_attention" => attention(0, 4),
            "_scaled_dot_product_efficient_attention" | "_scaled_dot_product_cudnn_attention" => {
                attention(0, 6)
            }
            "_scaled_dot_product_flash_attention_backward"
            | "_scaled_dot_product_efficient_attention_backward" => attention(1, 11),
            "_scaled_dot_product_cudnn_attention_backward" => attention(1, 14),
            "convolution" => Formula::Convolution,
            "convolution_backward" => Formula::ConvolutionBackward,
            "copy_" | "fill_" => Formula::Overwrite,
            name if MAPS.split_whitespace().any(|map| map == name.trim_end_matches('_')) => Formula::Map,
            _ => return None,
        })
    }

    pub fn family(self) -> Family {
        match self {
            Formula::Product { .. } => Family::MatrixProduct,
            Formula::Attention { .. } => Family::Attention,
            Formula::Convolution | Formula::ConvolutionBackward => Family::Convolution,
            Formula::Map | Formula::Overwrite => Family::Elementwise,
        }
    }

    /// `None` if the recording lacks something that it depends on.
    pub fn cost(self, inputs: &Inputs) -> Option<Cost> {
        match self {
            Formula::Product { first } => product(inputs, first),
            Formula::Attention { query, is_causal } => {
                attention(inputs, query, inputs.setting(is_causal).as_bool()?)
            }
            Formula::Convolution => convolution(inputs),
            Formula::ConvolutionBackward => convolution_backward(inputs),
            Formula::Map => map(inputs),
            Formula::Overwrite => {
                let bytes = inputs.bytes(0)? + inputs.bytes(1).unwrap_or(0.0);
                Some(Cost { flops: None, bytes: Some(bytes), element: inputs.element(0) })
            }
        }
    }
}

fn product(inputs: &Inputs, first: usize) -> Option<Cost> {
    let (left, right) = (inputs.shape(first)?, inputs.shape(first + 1)?);
    let (&inner, rows) = left.split_last()?;
    let outputs = elements(rows) * *right.last()? as f64;
    let additions = if first == 0 { 0.0 } else { outputs };
    let element = inputs.element(first);
    let read = (0..first + 2).map(|place| inputs.bytes(place)).sum::<Option<f64>>();
    // A product of bytes has a wider result.
    let written = element.map(|element| outputs * element.bytes().max(2) as f64);
    let bytes = read.zip(written).map(|(read, written)| read + written);
    Some(Cost { flops: Some(2.0 * outputs * inner as f64 + additions), bytes, element })
}

/// The tensors are laid out as batch, heads, positions and channels.
fn attention(inputs: &Inputs, query: usize, is_causal: bool) -> Option<Cost> {
    let shape = |place| {
        <[u64; 4]>::try_from(inputs.shape(place)?).ok().map(|shape| shape.map(|extent| extent as f64))
    };
    let [batch, heads, queries, key_channels] = shape(query)?;
    let [_, _, keys, value_channels] = shape(query + 2)?;
    // A causal mask leaves out the triangle above the diagonal that starts at the first query and key.
    let diagonal = queries.min(keys);
    let pairs =
        if is_causal { diagonal * diagonal / 2.0 + (queries - diagonal) * keys } else { queries * keys };
    let is_backward = query > 0;
    // A backward pass computes the scores again, and then the gradients of the values, the scores, the queries and the keys.
    let channels =
        if is_backward { 3.0 * key_channels + 2.0 * value_channels } else { key_channels + value_channels };
    let element = inputs.element(query);
    let read = (query..query + 3).map(|place| inputs.bytes(place)).sum::<Option<f64>>();
    let output = element.map(|element| batch * heads * queries * value_channels * element.bytes() as f64);
    let bytes = read.zip(output).map(|(read, output)| (read + output) * if is_backward { 2.0 } else { 1.0 });
    Some(Cost { flops: Some(2.0 * batch * heads * pairs * channels), bytes, element })
}

/// The FLOPs of a forward pass, or of one gradient. Each element on the side of the weights' first dimension meets all of the others.
fn convolution_pass(input: &[u64], output_elements: f64, weight: &[u64], is_transposed: bool) -> Option<f64> {
    Some(2.0 * if is_transposed { elements(input) } else { output_elements } * elements(weight.get(1..)?))
}

fn convolution(inputs: &Inputs) -> Option<Cost> {
    let (input, weight) = (inputs.shape(0)?, inputs.shape(1)?);
    let is_transposed = inputs.setting(6).as_bool()?;
    let element = inputs.element(0);
    if is_transposed {
        return Some(Cost { flops: convolution_pass(&input, 0.0, &weight, true), bytes: None, element });
    }
    // One number stands for every dimension.
    let setting = |place, axis: usize| {
        numbers(inputs.setting(place)).and_then(|all| all.get(axis).or(all.first()).map(|&it| it as f64))
    };
    let mut outputs = *input.first()? as f64 * *weight.first()? as f64;
    for (axis, (&extent, &taps)) in input.get(2..)?.iter().zip(weight.get(2..)?).enumerate() {
        let (stride, padding, dilation) = (setting(3, axis)?.max(1.0), setting(4, axis)?, setting(5, axis)?);
        outputs *=
            (((extent as f64 + 2.0 * padding - dilation * (taps as f64 - 1.0) - 1.0) / stride).floor() + 1.0)
                .max(0.0);
    }
    let additions = if inputs.shape(2)?.is_empty() { 0.0 } else { outputs };
    let bytes =
        element.map(|element| (elements(&input) + elements(&weight) + outputs) * element.bytes() as f64);
    Some(Cost { flops: Some(convolution_pass(&input, outputs, &weight, false)? + additions), bytes, element })
}

fn convolution_backward(inputs: &Inputs) -> Option<Cost> {
    let (gradient, input, weight) = (inputs.shape(0)?, inputs.shape(1)?, inputs.shape(2)?);
    let pass = convolution_pass(&input, elements(&gradient), &weight, inputs.setting(7).as_bool()?)?;
    // It is told which gradients are wanted: of the input, the weights and the bias.
    let wanted = |which: usize| inputs.setting(10)[which].as_bool().map(f64::from);
    let flops = pass * (wanted(0)? + wanted(1)?) + elements(&gradient) * wanted(2)?;
    Some(Cost { flops: Some(flops), bytes: None, element: inputs.element(0) })
}

fn map(inputs: &Inputs) -> Option<Cost> {
    let mut output = Vec::<u64>::new();
    let mut read = 0.0;
    let mut element = None::<Element>;
    for place in 0..inputs.count() {
        let Some(shape) = inputs.shape(place).filter(|shape| !shape.is_empty()) else { continue };
        read += inputs.bytes(place)?;
        element =
            element.into_iter().chain(inputs.element(place)).max_by_key(|it| (it.is_float(), it.bytes()));
        // Shapes are broadcast from their last extents.
        output.resize(output.len().max(shape.len()), 1);
        for (extent, &other) in output.iter_mut().zip(shape.iter().rev()) {
            *extent = if *extent == 1 { other } else { *extent };
        }
    }
    Some(Cost { flops: None, bytes: Some(read + elements(&output) * element?.bytes() as f64), element })
}
