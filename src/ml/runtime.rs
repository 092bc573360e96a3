//! Runs ONNX models through `ort`: on ONNX Runtime where `ORT_DYLIB_PATH` names it, else on the embedded tract.

use std::sync::LazyLock;

use ort::{
    environment::Environment,
    session::{OutputSelector, RunOptions, SessionInputValue, builder::GraphOptimizationLevel},
    value::{Tensor, TensorRef},
};
use parking_lot::Mutex;

/// A model could not be loaded or run.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The library that the user named does not load.
    #[error("ORT_DYLIB_PATH does not name ONNX Runtime 1.22 or later (unset it to use the embedded back end): {0}")]
    Library(String),
    /// The back end refused the model.
    #[error("the model does not load: {0}")]
    Load(String),
    /// The back end refused the inputs.
    #[error("the model failed: {0}")]
    Run(String),
}

const EMBEDDED: &str = "tract";

static BACKEND: LazyLock<Result<(&str, Environment), Error>> = LazyLock::new(|| {
    let (name, builder) = match std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()) {
        Some(path) => ("onnxruntime", ort::init_from(path).map_err(|error| Error::Library(error.to_string()))?),
        None => {
            ort::set_api(ort_tract::api());
            (EMBEDDED, ort::init())
        }
    };
    Ok((name, builder.with_telemetry(false).build().map_err(|error| Error::Library(error.to_string()))?))
});

/// The name of the back end in use.
pub fn backend() -> Result<&'static str, Error> {
    Ok(BACKEND.as_ref().map_err(Clone::clone)?.0)
}

/// One input: its shape, then its values in row-major order.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// A tensor of `f32`.
    Floats(&'a [usize], &'a [f32]),
    /// A tensor of `i64`.
    Integers(&'a [usize], &'a [i64]),
}

/// A loaded model. It computes on the calling thread, one call at a time.
pub struct Session(Mutex<ort::session::Session>);

impl Session {
    /// Loads the contents of an `.onnx` file.
    pub fn load(onnx: &[u8]) -> Result<Self, Error> {
        let (_, environment) = BACKEND.as_ref().map_err(Clone::clone)?;
        let mut builder =
            ort::session::Session::builder(environment).map_err(|error| Error::Load(error.to_string()))?;
        // Tuning only: tract lacks some of these settings, and runs as well without.
        builder = builder.with_optimization_level(GraphOptimizationLevel::Level3).unwrap_or_else(|it| it.recover());
        builder = builder.with_intra_threads(1).unwrap_or_else(|it| it.recover());
        let session = builder.commit_from_memory(onnx).map_err(|error| Error::Load(error.to_string()))?;
        Ok(Self(Mutex::new(session)))
    }

    /// Runs the model on `inputs`, in the order declared, and returns the float `outputs` of these names and shapes.
    pub fn run<'a, const N: usize>(
        &self,
        inputs: &[Input<'a>],
        outputs: [(&str, &[usize]); N],
    ) -> Result<[Vec<f32>; N], Error> {
        let failed = |error: ort::Error| Error::Run(error.to_string());
        let tensor = |input: &Input<'a>| -> ort::Result<SessionInputValue<'a>> {
            Ok(match *input {
                Input::Floats(shape, values) => TensorRef::from_array_view((shape, values))?.into(),
                Input::Integers(shape, values) => TensorRef::from_array_view((shape, values))?.into(),
            })
        };
        let inputs: Vec<_> = inputs.iter().map(tensor).collect::<Result<_, _>>().map_err(failed)?;
        // ort 2.0.0-rc.14 leaks 272 bytes for each output that it allocates itself, which would end a server within
        // hours. ort-tract holds ort at that version and takes no outputs, but serves only commands that end.
        let options = (backend()? != EMBEDDED).then(|| {
            let allocate = |selector: OutputSelector, (name, shape): (&str, &[usize])| {
                let tensor = Tensor::from_array((shape, vec![0_f32; shape.iter().product()]))?;
                ort::Result::<_>::Ok(selector.with(name).preallocate(name, tensor))
            };
            Ok(RunOptions::new()?.with_outputs(outputs.into_iter().try_fold(OutputSelector::no_default(), allocate)?))
        });
        let options = options.transpose().map_err(failed)?;
        let mut session = self.0.lock();
        let computed = match &options {
            Some(options) => session.run_with_options(inputs.as_slice(), options),
            None => session.run(inputs.as_slice()),
        };
        let computed = computed.map_err(failed)?;
        let mut results = std::array::from_fn(|_| Vec::new());
        for (result, (name, _)) in results.iter_mut().zip(outputs) {
            let output = computed.get(name).ok_or_else(|| Error::Run(format!("it has no output {name:?}")))?;
            *result = output.try_extract_tensor::<f32>().map_err(failed)?.1.to_vec();
        }
        Ok(results)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ml::onnx::{Axis, Element, Model};

    #[test]
    fn a_written_model_computes_and_gives_its_weights_back() {
        let mut model = Model::new("product");
        model
            .input("x", Element::Float, &[Axis::Free("rows"), Axis::Fixed(2)])
            .halves("w", &[2, 1], &[0.5, -2.0])
            .node("MatMul", &["x", "w"], &["y"], vec![])
            .output("y", Element::Float, &[Axis::Free("rows"), Axis::Fixed(1)]);
        let bytes = model.to_bytes();

        let [y] = Session::load(&bytes)
            .unwrap()
            .run(&[Input::Floats(&[2, 2], &[4.0, 0.0, 2.0, 1.0])], [("y", &[2, 1])])
            .unwrap();
        assert_eq!(y, [2.0, -1.0]);
        assert_eq!(Model::from_bytes(&bytes).unwrap().weights("w").unwrap(), [0.5, -2.0]);
    }

    #[test]
    fn other_bytes_are_an_error() {
        assert!(matches!(Session::load(b"not a model"), Err(Error::Load(_))));
    }
}
