"""The DICOM objects that carry a result, one module per kind.

highdicom builds them. It is slow to import and large, so only workers load it: `kinds`, `report`,
`identity`, `marks`, `outputs`, `wording` and the `render` package can be imported without it.
"""
