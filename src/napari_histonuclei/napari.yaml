name: napari-histonuclei
display_name: HistoNuclei
categories: [Annotation, Image Processing, IO, Measurement]
contributions:
  commands:
    - id: napari-histonuclei.read
      title: Open a slide
      python_name: napari_histonuclei.viewer.reader:get_reader
    - id: napari-histonuclei.write
      title: Save every nucleus
      python_name: napari_histonuclei.viewer.writer:write_nuclei
    - id: napari-histonuclei.write_image
      title: Save a slide as a pyramid
      python_name: napari_histonuclei.viewer.image_writer:write_image
    - id: napari-histonuclei.skin
      title: Open the skin slide
      python_name: napari_histonuclei.viewer.samples:skin
    - id: napari-histonuclei.synthetic
      title: Open the synthetic slide
      python_name: napari_histonuclei.viewer.samples:synthetic
    - id: napari-histonuclei.study
      title: Study
      python_name: napari_histonuclei.viewer.widgets.study:StudyWidget
    - id: napari-histonuclei.stains
      title: Stains
      python_name: napari_histonuclei.viewer.widgets.stains:StainsWidget
    - id: napari-histonuclei.detect
      title: Detect nuclei
      python_name: napari_histonuclei.viewer.widgets.detect:DetectWidget
    - id: napari-histonuclei.correct
      title: Correct and retrain
      python_name: napari_histonuclei.viewer.widgets.correct:CorrectWidget
    - id: napari-histonuclei.measure
      title: Measure nuclei
      python_name: napari_histonuclei.viewer.widgets.measure:MeasureWidget
    - id: napari-histonuclei.patches
      title: Classify patches
      python_name: napari_histonuclei.viewer.widgets.patches:PatchesWidget
    - id: napari-histonuclei.subtype
      title: Predict subtype
      python_name: napari_histonuclei.viewer.widgets.subtype:SubtypeWidget
  readers:
    - command: napari-histonuclei.read
      accepts_directories: true
      filename_patterns:
        ["*.svs", "*.ndpi", "*.scn", "*.mrxs", "*.dcm", "*.vms", "*.vmu", "*.bif", "*.svslide",
         "*.czi", "*.avs", "*.tif", "*.tiff", "*.btf", "*.zarr", "*.png", "*.jpg", "*.jpeg", "*.bmp",
         "*.qptiff", "*.tf2", "*.tf8", "*.jfif"]
  writers:
    - command: napari-histonuclei.write
      display_name: Every nucleus, as CSV, Parquet or GeoJSON for QuPath
      layer_types: [points]
      filename_extensions: [.csv, .parquet, .geojson]
    - command: napari-histonuclei.write_image
      display_name: Image, as a pyramid if it is a slide
      layer_types: [image]
      filename_extensions: [.tif, .tiff, .ome.tif, .ome.tiff]
  sample_data:
    - command: napari-histonuclei.skin
      key: skin
      display_name: Skin slide (2 MB download)
    - command: napari-histonuclei.synthetic
      key: synthetic
      display_name: Synthetic slide
  widgets:
    - command: napari-histonuclei.study
      display_name: Study
    - command: napari-histonuclei.stains
      display_name: Stains
    - command: napari-histonuclei.detect
      display_name: Detect nuclei
    - command: napari-histonuclei.correct
      display_name: Correct and retrain
    - command: napari-histonuclei.measure
      display_name: Measure nuclei
    - command: napari-histonuclei.patches
      display_name: Classify patches
    - command: napari-histonuclei.subtype
      display_name: Predict subtype
