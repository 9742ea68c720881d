find_package(ICU REQUIRED COMPONENTS uc i18n)

kiln_layer(kiln_codegen INTO kiln USES ICU::uc ICU::i18n)
