"""The forms of all pages. Each is a `Form` made of `Field`s, and goes through the same steps.

- Reading: `bound.FormValuesDep` gives a route what was posted.
- Validating and showing errors: the route acts inside `BoundForm.collect_errors`, and if that
  catches an error, renders the same `BoundForm` again.
- Saving: `documents.create` and `documents.update` do all of this for a document of the set-up,
  and handle two people editing it at once.
"""
