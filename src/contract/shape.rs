//! A type's JSON Schema, which exists only in the tests that write `schemas/`.

#[cfg(test)]
pub use schemars::JsonSchema as Described;

#[cfg(not(test))]
pub trait Described {}

#[cfg(not(test))]
impl<T> Described for T {}

#[derive(Clone, Copy)]
pub struct Shape {
    #[cfg(test)]
    pub name: fn() -> std::borrow::Cow<'static, str>,
    #[cfg(test)]
    pub schema: fn(&mut schemars::SchemaGenerator) -> schemars::Schema,
}

impl Shape {
    pub const fn of<T: Described>() -> Self {
        Self {
            #[cfg(test)]
            name: T::schema_name,
            #[cfg(test)]
            schema: T::json_schema,
        }
    }
}
