//! A launch's attributes, as a capture stores them: for each, its id and length as little-endian
//! 32-bit words, then that many bytes of its value.

use crate::sys::driver::*;

/// The bytes that an attribute's value takes, or `None` if it cannot be replayed: the others hold
/// handles or host pointers, or are newer than this table.
fn value_bytes(id: CUlaunchAttributeID) -> Option<usize> {
    match id {
        CU_LAUNCH_ATTRIBUTE_IGNORE => Some(0),
        CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP => Some(size_of::<CUlaunchMemSyncDomainMap>()),
        CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW => Some(size_of::<CUaccessPolicyWindow>()),
        CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION | CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION => Some(12),
        CU_LAUNCH_ATTRIBUTE_COOPERATIVE
        | CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY
        | CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE
        | CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        | CU_LAUNCH_ATTRIBUTE_PRIORITY
        | CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN
        | CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT
        | CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING
        | CU_LAUNCH_ATTRIBUTE_PORTABLE_CLUSTER_SIZE_MODE
        | CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE => Some(4),
        _ => None,
    }
}

/// Gives the encoded bytes to `put`, or fails with the id of an attribute that cannot be replayed.
#[cfg(feature = "hooks")]
pub fn encode(
    attributes: &[CUlaunchAttribute],
    mut put: impl FnMut(&[u8]) -> bool,
) -> Result<(), CUlaunchAttributeID> {
    for attribute in attributes.iter().filter(|attribute| attribute.id != CU_LAUNCH_ATTRIBUTE_IGNORE) {
        let len = value_bytes(attribute.id).ok_or(attribute.id)?;
        // SAFETY: the value is a union of 64 bytes, of which the program has set the first `len`.
        let value = unsafe { std::slice::from_raw_parts((&raw const attribute.value).cast::<u8>(), len) };
        if !(put(&attribute.id.to_le_bytes()) && put(&(len as u32).to_le_bytes()) && put(value)) {
            return Err(attribute.id);
        }
    }
    Ok(())
}

/// Says why an attribute cannot be replayed, in words that read on from the kernel's name.
#[cfg(feature = "hooks")]
pub fn obstacle(id: CUlaunchAttributeID) -> gpureel_capture::Obstacle {
    let meaning = match id {
        CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT => " (a programmatic event)",
        CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT => " (a launch completion event)",
        CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE => " (a node that kernels can update)",
        _ => "",
    };
    gpureel_capture::Obstacle(format!("has launch attribute {id}{meaning}, which cannot be replayed"))
}

/// Gives `None` for anything that [`encode`] would not have written.
#[cfg(feature = "replay")]
pub fn decode(mut encoded: &[u8]) -> Option<Vec<CUlaunchAttribute>> {
    let mut attributes = Vec::new();
    while !encoded.is_empty() {
        let (id, rest) = encoded.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let (id, len) = (u32::from_le_bytes(*id), u32::from_le_bytes(*len) as usize);
        let (value, rest) = rest.split_at_checked(value_bytes(id).filter(|&expected| expected == len)?)?;
        let pad = std::array::from_fn(|index| value.get(index).map_or(0, |&byte| byte as _));
        attributes.push(CUlaunchAttribute {
            id,
            value: CUlaunchAttributeValue { pad },
            ..Default::default()
        });
        encoded = rest;
    }
    Some(attributes)
}

#[cfg(all(test, feature = "hooks", feature = "replay"))]
mod tests {
    use super::*;

    fn attribute(id: CUlaunchAttributeID) -> CUlaunchAttribute {
        let pad = std::array::from_fn(|index| index as _);
        CUlaunchAttribute { id, value: CUlaunchAttributeValue { pad }, ..Default::default() }
    }

    fn encoded(attributes: &[CUlaunchAttribute]) -> Result<Vec<u8>, CUlaunchAttributeID> {
        let mut out = Vec::new();
        let put = |bytes: &[u8]| {
            out.extend_from_slice(bytes);
            true
        };
        encode(attributes, put).map(|()| out)
    }

    #[test]
    fn only_the_bytes_that_count_are_kept() {
        let ids =
            [CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, CU_LAUNCH_ATTRIBUTE_IGNORE, CU_LAUNCH_ATTRIBUTE_PRIORITY];
        let bytes = encoded(&ids.map(attribute)).unwrap();
        let cluster = [4, 0, 0, 0, 12, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11];
        assert_eq!(bytes, [&cluster[..], &[8, 0, 0, 0, 4, 0, 0, 0, 0, 1, 2, 3]].concat());
        assert_eq!(encoded(&decode(&bytes).unwrap()).unwrap(), bytes);
    }

    #[test]
    fn a_handle_is_neither_stored_nor_taken_from_a_file() {
        let id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT;
        assert_eq!(encoded(&[attribute(id)]), Err(id));
        assert!(decode(&[7, 0, 0, 0, 8, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8]).is_none());
    }

    #[test]
    fn a_wrong_length_is_refused() {
        assert!(decode(&[8, 0, 0, 0, 1, 0, 0, 0, 1]).is_none());
        assert!(decode(&[8, 0, 0, 0, 4, 0, 0, 0, 1]).is_none());
    }
}
