//! A handle on a type's JSON Schema, which only the tests that write `schemas/` can open.

#[cfg(test)]
pub use schemars::JsonSchema as Described;

#[cfg(not(test))]
pub trait Described {}

#[cfg(not(test))]
impl<T> Described for T {}

#[derive(Clone, Copy)]
pub struct Shape {
    #[cfg(test)]
    pub schema: fn(&mut schemars::SchemaGenerator) -> schemars::Schema,
}

impl Shape {
    pub const fn of<T: Described>() -> Self {
        Self {
            #[cfg(test)]
            schema: T::json_schema,
        }
    }
}
