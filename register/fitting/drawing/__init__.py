"""Pictures of one fit. Nothing here is imported until one is asked for.

`staging` describes an `Outcome` as a scene, with the help of `timeline` and `overlays`.
`report_page` puts that on a page, and `showing` in a window or a file.
"""
