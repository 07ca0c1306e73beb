//! What a program takes with no runtime.
#![no_std]
#![no_main]

#[cortex_m_rt::entry]
fn main() -> ! {
    loop {
        epochal_firmware::exit();
    }
}
