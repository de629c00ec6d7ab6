//! Kubernetes sends an object as JSON or as protobuf. These helpers read either, and write the latter.

use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use serde::de::DeserializeOwned;

pub const PROTOBUF_MAGIC: &[u8] = b"k8s\0";
const CUT_SHORT: &str = "a field is cut short";
const NO_GROUPS: &str = "Kubernetes has no groups in protobuf";

/// This is `runtime.Unknown`, which wraps every object in protobuf.
#[derive(Message)]
pub struct Envelope {
    #[prost(message, optional, tag = "1")]
    pub type_meta: Option<TypeMeta>,
    #[prost(bytes = "vec", tag = "2")]
    pub raw: Vec<u8>,
    #[prost(string, tag = "3")]
    pub content_encoding: String,
}

#[derive(Message)]
pub struct TypeMeta {
    #[prost(string, tag = "1")]
    pub api_version: String,
    #[prost(string, tag = "2")]
    pub kind: String,
}

/// Wraps an object's own protobuf message in Kubernetes' envelope.
pub fn wrap(api_version: &str, kind: &str, raw: Vec<u8>) -> Vec<u8> {
    let type_meta = Some(TypeMeta { api_version: api_version.to_owned(), kind: kind.to_owned() });
    [PROTOBUF_MAGIC, &Envelope { type_meta, raw, content_encoding: String::new() }.encode_to_vec()].concat()
}

/// Reads the fields of an object that `T` has, from JSON or protobuf.
pub fn decode<T: Message + DeserializeOwned + Default>(body: &[u8]) -> Option<T> {
    match body.strip_prefix(PROTOBUF_MAGIC) {
        Some(envelope) => T::decode(Envelope::decode(envelope).ok()?.raw.as_slice()).ok(),
        None => serde_json::from_slice(body).ok(),
    }
}

/// This is a protobuf field, read without its schema.
pub struct RawField<'b> {
    pub number: u32,
    pub value: Raw<'b>,
    /// These are all its bytes, from the key on.
    pub whole: &'b [u8],
}

#[derive(Clone, Copy)]
pub enum Raw<'b> {
    Number(u64),
    Bytes(&'b [u8]),
    /// Only this start of the field is there.
    Cut(&'b [u8]),
    Fixed,
    Group,
}

impl<'b> Raw<'b> {
    pub fn bytes(self) -> Option<&'b [u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    pub fn number(self) -> Option<i64> {
        if let Self::Number(number) = self { Some(number.cast_signed()) } else { None }
    }

    pub fn text(self) -> Option<String> {
        self.bytes().map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }
}

/// Yields a message's fields, and ends after the first that is damaged or cut short.
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<RawField<'_>, String>> {
    std::iter::from_fn(move || (!message.is_empty()).then(|| take_field(&mut message)))
}

/// Is like [`fields`], but a group or a field that is cut short is an error too.
pub fn strict_fields(message: &[u8]) -> impl Iterator<Item = Result<RawField<'_>, String>> {
    fields(message).map(|field| match field {
        Ok(RawField { value: Raw::Cut(_), .. }) => Err(CUT_SHORT.to_owned()),
        Ok(RawField { value: Raw::Group, .. }) => Err(NO_GROUPS.to_owned()),
        field => field,
    })
}

fn take_field<'b>(message: &mut &'b [u8]) -> Result<RawField<'b>, String> {
    let start = std::mem::take(message);
    let mut rest = start;
    let (number, wire_type) = decode_key(&mut rest).map_err(|error| error.to_string())?;
    let value = match wire_type {
        WireType::Varint => Raw::Number(decode_varint(&mut rest).or(Err(CUT_SHORT))?),
        WireType::LengthDelimited => {
            let length = decode_varint(&mut rest).or(Err(CUT_SHORT))?;
            let split = usize::try_from(length).ok().and_then(|length| rest.split_at_checked(length));
            let Some((content, after)) = split else {
                return Ok(RawField { number, value: Raw::Cut(rest), whole: start });
            };
            rest = after;
            Raw::Bytes(content)
        }
        WireType::ThirtyTwoBit | WireType::SixtyFourBit => {
            skip_field(wire_type, number, &mut rest, DecodeContext::default()).or(Err(CUT_SHORT))?;
            Raw::Fixed
        }
        WireType::StartGroup | WireType::EndGroup => {
            skip_field(wire_type, number, &mut rest, DecodeContext::default()).or(Err(NO_GROUPS))?;
            Raw::Group
        }
    };
    *message = rest;
    Ok(RawField { number, value, whole: &start[..start.len() - rest.len()] })
}
