//! Runs a model with one float32 input on a ramp from 0 to 1, and prints its first output.
//! It needs no crate: `ffi` declares what it uses of <nnplay/nnplay.h>.
//!
//!     rustc --edition 2021 play.rs $(pkg-config --libs-only-L nnplay) && ./play model.nnp

use std::error::Error;
use std::ffi::{CStr, CString};
use std::mem::{size_of, size_of_val};
use std::process::ExitCode;
use std::{env, ptr, slice};

mod ffi {
    use std::os::raw::{c_char, c_void};

    pub const FLOAT32: i32 = 1;

    #[repr(C)]
    pub struct Error([u8; 0]);
    #[repr(C)]
    pub struct Model([u8; 0]);
    #[repr(C)]
    pub struct Player([u8; 0]);

    #[repr(C)]
    pub struct Tensor {
        pub struct_size: u32,
        pub element: i32,
        pub data: *const c_void,
        pub byte_size: u64,
        pub rank: u32,
        pub shape: *const i64,
        pub byte_strides: *const i64,
    }

    /// Only read through a pointer, so the fields after these can be left out.
    #[repr(C)]
    pub struct Port {
        pub struct_size: u32,
        pub element: i32,
        pub name: *const c_char,
        pub rank: u32,
        pub pixels: i32,
        pub shape: *const i64,
        pub min_shape: *const i64,
        pub max_shape: *const i64,
        pub typical_shape: *const i64,
    }

    #[link(name = "nnplay")]
    extern "C" {
        pub fn nnp_error_message(error: *const Error) -> *const c_char;
        pub fn nnp_error_free(error: *mut Error);
        pub fn nnp_model_load(
            path: *const c_char,
            options: *const c_void,
            model: *mut *mut Model,
        ) -> *mut Error;
        pub fn nnp_model_free(model: *mut Model);
        pub fn nnp_model_input(model: *const Model, index: u32) -> *const Port;
        pub fn nnp_player_create(
            model: *const Model,
            options: *const c_void,
            player: *mut *mut Player,
        ) -> *mut Error;
        pub fn nnp_player_free(player: *mut Player);
        pub fn nnp_player_run(
            player: *mut Player,
            inputs: *const *const Tensor,
            input_count: u32,
            options: *const c_void,
        ) -> *mut Error;
        pub fn nnp_player_output(player: *const Player, index: u32) -> *const Tensor;
    }
}

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Takes over what a call returned: null, or an error to free.
unsafe fn check(error: *mut ffi::Error) -> Result<()> {
    if error.is_null() {
        return Ok(());
    }
    let message = CStr::from_ptr(ffi::nnp_error_message(error));
    let message = message.to_string_lossy().into_owned();
    ffi::nnp_error_free(error);
    Err(message.into())
}

/// C may give null for an empty array, which a slice must not be.
unsafe fn borrow<'a, T>(data: *const T, count: usize) -> &'a [T] {
    if count == 0 {
        &[]
    } else {
        slice::from_raw_parts(data, count)
    }
}

fn count_elements(shape: &[i64]) -> usize {
    shape.iter().product::<i64>() as usize
}

struct Model(*mut ffi::Model);

impl Model {
    fn load(path: &str) -> Result<Model> {
        let path = CString::new(path)?;
        let mut model = ptr::null_mut();
        unsafe { check(ffi::nnp_model_load(path.as_ptr(), ptr::null(), &mut model))? };
        Ok(Model(model))
    }

    fn typical_shape(&self, input: u32) -> Option<&[i64]> {
        let port = unsafe { ffi::nnp_model_input(self.0, input).as_ref()? };
        Some(unsafe { borrow(port.typical_shape, port.rank as usize) })
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        unsafe { ffi::nnp_model_free(self.0) }
    }
}

/// It keeps its model alive, so it needs no lifetime.
struct Player(*mut ffi::Player);

impl Player {
    fn new(model: &Model) -> Result<Player> {
        let mut player = ptr::null_mut();
        unsafe { check(ffi::nnp_player_create(model.0, ptr::null(), &mut player))? };
        Ok(Player(player))
    }

    /// The output belongs to the player until its next run, which the borrow enforces.
    fn run(&mut self, values: &[f32], shape: &[i64]) -> Result<&[f32]> {
        let input = ffi::Tensor {
            struct_size: size_of::<ffi::Tensor>() as u32,
            element: ffi::FLOAT32,
            data: values.as_ptr().cast(),
            byte_size: size_of_val(values) as u64,
            rank: shape.len() as u32,
            shape: shape.as_ptr(),
            byte_strides: ptr::null(),
        };
        let inputs = [ptr::addr_of!(input)];
        unsafe {
            check(ffi::nnp_player_run(self.0, inputs.as_ptr(), 1, ptr::null()))?;
            let output = ffi::nnp_player_output(self.0, 0)
                .as_ref()
                .filter(|output| output.element == ffi::FLOAT32)
                .ok_or("the output is not float32")?;
            let count = count_elements(borrow(output.shape, output.rank as usize));
            Ok(borrow(output.data.cast(), count))
        }
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        unsafe { ffi::nnp_player_free(self.0) }
    }
}

fn play(path: &str) -> Result<()> {
    let model = Model::load(path)?;
    // Any shape that the model allows would do.
    let shape = model.typical_shape(0).ok_or("the model has no input")?;
    let count = count_elements(shape);
    let ramp: Vec<f32> = (0..count).map(|i| i as f32 / count as f32).collect();
    for value in Player::new(&model)?.run(&ramp, shape)? {
        println!("{value}");
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().collect();
    if arguments.len() != 2 {
        eprintln!("usage: play MODEL.nnp");
        return ExitCode::from(2);
    }
    match play(&arguments[1]) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
