//! Writes ONNX files, and reads back their weights and metadata.
//!
//! The messages are the few fields of `onnx.proto` that Wardkeep's models need, under their official tags.

use half::f16;
use prost::Message;

/// An ONNX model, under construction or decoded.
#[derive(Clone, PartialEq, Message)]
pub struct Model {
    #[prost(int64, tag = "1")]
    ir_version: i64,
    #[prost(string, tag = "2")]
    producer_name: String,
    #[prost(message, required, tag = "7")]
    graph: Graph,
    #[prost(message, repeated, tag = "8")]
    opset_import: Vec<OperatorSet>,
    #[prost(message, repeated, tag = "14")]
    metadata_props: Vec<Entry>,
}

/// The bytes are not an ONNX model.
#[derive(Debug, thiserror::Error)]
#[error("not an ONNX model")]
pub struct DecodeError(#[from] prost::DecodeError);

/// The domain of the tree operators.
pub const ML_DOMAIN: &str = "ai.onnx.ml";

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug)]
pub enum Element {
    /// `f32`.
    Float = 1,
    /// `i64`.
    Int64 = 7,
    /// `f16`, to store weights in half the space.
    Half = 10,
}

/// The length of one axis of an input or output.
#[derive(Clone, Copy, Debug)]
pub enum Axis {
    /// Always this long.
    Fixed(usize),
    /// Chosen at each call; axes of one name are equally long.
    Free(&'static str),
}

/// The value of an operator's attribute.
#[derive(Clone, Debug)]
pub enum Value {
    /// One integer.
    Int(i64),
    /// One string.
    Text(&'static str),
    /// A list of floats.
    Floats(Vec<f32>),
    /// A list of integers.
    Ints(Vec<i64>),
    /// A list of strings.
    Texts(Vec<&'static str>),
}

impl Model {
    /// An empty graph called `name`.
    pub fn new(name: &str) -> Self {
        let set = |domain: &str, version| OperatorSet { domain: domain.into(), version };
        Self {
            ir_version: 8,
            producer_name: "wardkeep".into(),
            graph: Graph { name: name.into(), ..Graph::default() },
            opset_import: vec![set("", 17), set(ML_DOMAIN, 3)],
            metadata_props: Vec::new(),
        }
    }

    /// Declares an input.
    pub fn input(&mut self, name: &str, element: Element, shape: &[Axis]) -> &mut Self {
        self.graph.input.push(ValueInfo::new(name, element, shape));
        self
    }

    /// Declares an output.
    pub fn output(&mut self, name: &str, element: Element, shape: &[Axis]) -> &mut Self {
        self.graph.output.push(ValueInfo::new(name, element, shape));
        self
    }

    /// Adds weights at full precision.
    pub fn floats(&mut self, name: &str, shape: &[usize], values: &[f32]) -> &mut Self {
        self.constant(name, Element::Float, shape, values.iter().flat_map(|value| value.to_le_bytes()))
    }

    /// Adds weights that are stored at half precision and computed with at full.
    pub fn halves(&mut self, name: &str, shape: &[usize], values: &[f32]) -> &mut Self {
        let stored = half_name(name);
        let bytes = values.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes());
        self.constant(&stored, Element::Half, shape, bytes);
        self.node("Cast", &[&stored], &[name], vec![("to", Value::Int(Element::Float as i64))])
    }

    /// Adds integers, such as the axes that an operator works on.
    pub fn integers(&mut self, name: &str, shape: &[usize], values: &[i64]) -> &mut Self {
        self.constant(name, Element::Int64, shape, values.iter().flat_map(|value| value.to_le_bytes()))
    }

    fn constant(
        &mut self,
        name: &str,
        element: Element,
        shape: &[usize],
        bytes: impl Iterator<Item = u8>,
    ) -> &mut Self {
        self.graph.initializer.push(Tensor {
            dims: shape.iter().map(|&length| length as i64).collect(),
            data_type: element as i32,
            name: name.into(),
            raw_data: bytes.collect(),
        });
        self
    }

    /// Adds an operator. One outside the default domain is written `domain/Operator`.
    pub fn node(
        &mut self,
        operator: &str,
        inputs: &[&str],
        outputs: &[&str],
        attributes: Vec<(&str, Value)>,
    ) -> &mut Self {
        let (domain, op_type) = operator.rsplit_once('/').unwrap_or(("", operator));
        self.graph.node.push(Node {
            input: inputs.iter().map(|&name| name.into()).collect(),
            output: outputs.iter().map(|&name| name.into()).collect(),
            op_type: op_type.into(),
            attribute: attributes.into_iter().map(|(name, value)| Attribute::new(name, value)).collect(),
            domain: domain.into(),
        });
        self
    }

    /// Stores `value` beside the graph.
    pub fn set_metadata(&mut self, key: &str, value: impl Into<String>) -> &mut Self {
        self.metadata_props.push(Entry { key: key.into(), value: value.into() });
        self
    }

    /// What was stored under `key`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata_props.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
    }

    /// The weights that [`floats`](Self::floats) or [`halves`](Self::halves) added as `name`.
    pub fn weights(&self, name: &str) -> Option<Vec<f32>> {
        let bytes = |name: &str| self.graph.initializer.iter().find(|it| it.name == name).map(|it| &it.raw_data);
        let floats = |raw: &Vec<u8>| raw.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it)).collect();
        let halves = |raw: &Vec<u8>| raw.as_chunks().0.iter().map(|&it| f16::from_le_bytes(it).to_f32()).collect();
        bytes(name).map(floats).or_else(|| bytes(&half_name(name)).map(halves))
    }

    /// The contents of the `.onnx` file.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.encode_to_vec()
    }

    /// Decodes the contents of an `.onnx` file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        Ok(Self::decode(bytes)?)
    }
}

fn half_name(name: &str) -> String {
    format!("{name}.f16")
}

#[derive(Clone, PartialEq, Message)]
struct OperatorSet {
    #[prost(string, tag = "1")]
    domain: String,
    #[prost(int64, tag = "2")]
    version: i64,
}

#[derive(Clone, PartialEq, Message)]
struct Entry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Clone, PartialEq, Message)]
struct Graph {
    #[prost(message, repeated, tag = "1")]
    node: Vec<Node>,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, repeated, tag = "5")]
    initializer: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    input: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    output: Vec<ValueInfo>,
}

#[derive(Clone, PartialEq, Message)]
struct Node {
    #[prost(string, repeated, tag = "1")]
    input: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    output: Vec<String>,
    #[prost(string, tag = "4")]
    op_type: String,
    #[prost(message, repeated, tag = "5")]
    attribute: Vec<Attribute>,
    #[prost(string, tag = "7")]
    domain: String,
}

#[derive(Clone, PartialEq, Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int64, optional, tag = "3")]
    i: Option<i64>,
    #[prost(string, optional, tag = "4")]
    s: Option<String>,
    #[prost(float, repeated, tag = "7")]
    floats: Vec<f32>,
    #[prost(int64, repeated, tag = "8")]
    ints: Vec<i64>,
    #[prost(string, repeated, tag = "9")]
    strings: Vec<String>,
    #[prost(int32, tag = "20")]
    kind: i32,
}

impl Attribute {
    fn new(name: &str, value: Value) -> Self {
        let named = Self { name: name.into(), ..Self::default() };
        match value {
            Value::Int(i) => Self { kind: 2, i: Some(i), ..named },
            Value::Text(s) => Self { kind: 3, s: Some(s.into()), ..named },
            Value::Floats(floats) => Self { kind: 6, floats, ..named },
            Value::Ints(ints) => Self { kind: 7, ints, ..named },
            Value::Texts(texts) => Self { kind: 8, strings: texts.into_iter().map(Into::into).collect(), ..named },
        }
    }
}

#[derive(Clone, PartialEq, Message)]
struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    data_type: i32,
    #[prost(string, tag = "8")]
    name: String,
    #[prost(bytes, tag = "9")]
    raw_data: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct ValueInfo {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, required, tag = "2")]
    kind: Type,
}

impl ValueInfo {
    fn new(name: &str, element: Element, shape: &[Axis]) -> Self {
        let dimension = |axis: &Axis| match *axis {
            Axis::Fixed(length) => Dimension { value: Some(length as i64), param: None },
            Axis::Free(name) => Dimension { value: None, param: Some(name.into()) },
        };
        let shape = Shape { dim: shape.iter().map(dimension).collect() };
        Self { name: name.into(), kind: Type { tensor: TensorType { element: element as i32, shape } } }
    }
}

#[derive(Clone, PartialEq, Message)]
struct Type {
    #[prost(message, required, tag = "1")]
    tensor: TensorType,
}

#[derive(Clone, PartialEq, Message)]
struct TensorType {
    #[prost(int32, tag = "1")]
    element: i32,
    #[prost(message, required, tag = "2")]
    shape: Shape,
}

#[derive(Clone, PartialEq, Message)]
struct Shape {
    #[prost(message, repeated, tag = "1")]
    dim: Vec<Dimension>,
}

#[derive(Clone, PartialEq, Message)]
struct Dimension {
    #[prost(int64, optional, tag = "1")]
    value: Option<i64>,
    #[prost(string, optional, tag = "2")]
    param: Option<String>,
}
